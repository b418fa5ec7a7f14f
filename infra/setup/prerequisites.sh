#!/bin/sh
# One line for each thing that set-up needs and cannot install itself. $1 is the Python to use.
status=0
lacks() { echo "Missing: $1" >&2; status=1; }

"$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
    lacks "Python 3.11 or later. Install it (apt install python3), or name one: make PYTHON=python3.11"
"$1" -c 'import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
    lacks "Python's venv module and headers: apt install python3-venv python3-dev"
"${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1[7-9]|2[0-9])' ||
    lacks "Java 17 or later: apt install openjdk-17-jre-headless, or brew install openjdk@17"
command -v "${CXX:-c++}" >/dev/null ||
    lacks "a C++ compiler, to build Horovod: apt install g++, or xcode-select --install"
exit $status
