#!/bin/sh
# Usage: emulators.sh PYTHON FOLDER. Installs the stand-alone stores that the tests of GCS, Azure and HDFS start.
# It needs Go and npm.
set -eu
mkdir -p "$2"
folder=$(cd "$2" && pwd)
GOBIN=$folder go install github.com/fsouza/fake-gcs-server@v1.56.1
npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$folder" azurite@3.37.0
"$1" -c 'import pathlib, sys; from ra_ngcf.lake import jars; jars.fetch(sys.argv[2:], pathlib.Path(sys.argv[1]))' \
    "$folder" org.apache.hadoop:hadoop-client-minicluster:3.4.3
