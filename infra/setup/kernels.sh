#!/usr/bin/env bash
# Usage: kernels.sh PYTHON. One small run, so that numba compiles and keeps its kernels before a user waits for them.
set -euo pipefail
python=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m compileall -q "$(dirname "$0")/../../ra_ngcf"  # or with PYTHONDONTWRITEBYTECODE, every process would

"$python" -c 'import pathlib, sys; from ra_ngcf.data.generate import generate; generate(pathlib.Path(sys.argv[1]), 3000, categories=True)' "$work"
echo '{lake: lake, interactions: {path: visits.csv}, items: {path: shops.csv}, train: {device: cpu}}' >"$work/config.yaml"
"$python" -m ra_ngcf run --config "$work/config.yaml" >"$work/log" 2>&1 || { cat "$work/log"; exit 1; }
