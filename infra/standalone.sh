#!/usr/bin/env bash
# A Spark standalone master and two workers on loopback, until this is stopped: infra/standalone.sh [PORT]
set -euo pipefail
master=spark://127.0.0.1:${1:-7077}
work=$(mktemp -d)
trap 'trap "" TERM; jobs -p | xargs -r kill; wait; rm -rf "$work"' EXIT

export SPARK_LOCAL_IP=127.0.0.1 SPARK_LOCAL_DIRS=$work
# The REST port would take jobs from any program on the machine.
export SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false -Dspark.ui.killEnabled=false"
spark-class org.apache.spark.deploy.master.Master --host 127.0.0.1 --port "${1:-7077}" --webui-port 0 &
for worker in 1 2; do
    spark-class org.apache.spark.deploy.worker.Worker "$master" --host 127.0.0.1 --webui-port 0 \
        --cores "${CORES:-1}" --memory "${MEMORY:-2g}" --work-dir "$work/$worker" &
done
echo "ra-ngcf run --set spark.master=$master"
wait -n
