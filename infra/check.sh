#!/usr/bin/env bash
# Checks what the tests leave out, each with its own tool: `make check-infra`. It takes about ten minutes.
set -euo pipefail
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

uv venv --quiet --python "$root/.venv/bin/python" tools
uv pip install --quiet --python tools -r "$root/infra/requirements.txt"
cp "$root"/infra/kubernetes/*.yaml .
sed -i 's/generateName: \([a-z-]*\)/name: \1x/' ./*.yaml  # as the server would: the validator needs a name
tools/bin/kubernetes-validate --strict ./*.yaml

# A wheel and a git URL, each in a new environment that has no JARs yet.
uv build --quiet --wheel --out-dir . "$root"
for source in ./*.whl "git+file://$root"; do
    uv venv --quiet --clear --python "$root/.venv/bin/python" installed
    uv pip install --quiet --python installed --constraints "$root/requirements.txt" "$source"
    PATH=${PATH#*:} installed/bin/ra-ngcf demo  # without the .venv that make puts first
    PATH=${PATH#*:} installed/bin/python -c '
import pandas as pd
from ra_ngcf.api import Recommender, fit
model = fit(pd.read_csv("demo/visits.csv"), items=pd.read_csv("demo/shops.csv"), scoring={"eligible": "is_open = 1"})
assert model.rank("user-1") == Recommender("demo/config.yaml").rank("user-1")'
done

export AIRFLOW_HOME=$work/airflow AIRFLOW__CORE__DAGS_FOLDER=$root/infra/airflow RA_NGCF_CONFIG=$work/demo/config.yaml
rm -r demo/lake
tools/bin/airflow db migrate >/dev/null
tools/bin/airflow dags test ra_ngcf_training
tools/bin/airflow dags test ra_ngcf_scoring 2026-02-01
ra-ngcf recommend user-1 --config "$RA_NGCF_CONFIG" | grep 2026-02-01
