#!/usr/bin/env bash
# Usage: classes.sh PYTHON. Archives the classes that a small build loads, which shortens every later start of this
# environment's Spark. A JVM that the archive no longer fits ignores it.
set -euo pipefail
python=$1
home=$("$python" -c 'import pyspark; print(pyspark.__path__[0])')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# An archive fits a class path that starts with its own. So these JARs come first, before conf/ and any that are added later.
jars=$(printf '%s:' "$home"/jars/*.jar)
{ grep -v '^spark.driver.extraClassPath ' "$home/conf/spark-defaults.conf"; echo "spark.driver.extraClassPath ${jars%:}"; } >"$work/defaults"
mv "$work/defaults" "$home/conf/spark-defaults.conf"

# Of spark-env.sh, only the line that names the archive is ours.
env=$home/conf/spark-env.sh
touch "$env"
{ grep -v '^SPARK_SUBMIT_OPTS=.*/conf/classes.jsa' "$env" || true; } >"$work/env"
cat "$work/env" >"$env"

"$python" -c 'import pathlib, sys; from ra_ngcf.data.generate import generate; generate(pathlib.Path(sys.argv[1]), 5000)' "$work"
echo '{lake: lake, interactions: {path: visits.csv}, items: {path: shops.csv}}' >"$work/config.yaml"
PYSPARK_PYTHON=$python SPARK_HOME=$home SPARK_CONF_DIR=$home/conf "$home/bin/spark-submit" --master 'local[*]' \
    --driver-java-options "-cp '${jars%:}' -XX:TieredStopAtLevel=1 -Xlog:disable -XX:ArchiveClassesAtExit=$work/classes.jsa" \
    "$(dirname "$0")/../../jobs/build_graph.py" --config "$work/config.yaml" >"$work/log" 2>&1 || { cat "$work/log"; exit 1; }

mv -f "$work/classes.jsa" "$home/conf/"
echo "SPARK_SUBMIT_OPTS=\"'-XX:SharedArchiveFile=$home/conf/classes.jsa' -Xlog:cds*=off \${SPARK_SUBMIT_OPTS:-}\"" >>"$env"
