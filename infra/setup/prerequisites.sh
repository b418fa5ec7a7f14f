#!/bin/sh
# One line for each thing that set-up needs and cannot install itself. $1 is the Python to use.
status=0
lacks() { echo "Missing: $1" >&2; status=1; }

"$1" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14))' 2>/dev/null ||
    lacks "Python 3.14, as Sedona has no build for a later one. Install it, or name it: make PYTHON=/path/to/python"
"$1" -c 'import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
    lacks "Python's venv module and headers: apt install python3.14-venv python3.14-dev"
"${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(2[5-9]|[3-9][0-9])' ||
    lacks "Java 25 or later: apt install openjdk-25-jre-headless, or brew install openjdk@25"
command -v "${CXX:-c++}" >/dev/null ||
    lacks "a C++ compiler, to build Horovod: apt install g++, or xcode-select --install"
exit $status
