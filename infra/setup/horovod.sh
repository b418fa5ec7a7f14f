#!/bin/sh
# Builds Horovod against the torch of the Python given as $1 (default: python), and installs it there.
# NCCL is built in where nvcc.sh finds a compiler for it.
set -eu
python=$(command -v "${1:-python}")
here=$(cd "$(dirname "$0")" && pwd)
bin=$(cd "$(dirname "$python")" && pwd)
cores=$(getconf _NPROCESSORS_ONLN)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

export PATH="$bin:$PATH" CMAKE_TOOLCHAIN_FILE="$here/horovod.cmake" MAKEFLAGS="-j$cores"
export HOROVOD_WITH_PYTORCH=1 HOROVOD_WITH_GLOO=1 HOROVOD_WITHOUT_MPI=1 HOROVOD_WITHOUT_TENSORFLOW=1 HOROVOD_WITHOUT_MXNET=1
nvcc=$("$here/nvcc.sh")
if [ -n "$nvcc" ]; then
    nccl=$("$python" -c 'import nvidia.nccl as n; print(n.__path__[0])')
    ln -s "$nccl"/lib/libnccl.so.2 "$work/libnccl.so"
    export HOROVOD_GPU_OPERATIONS=NCCL HOROVOD_NCCL_LINK=SHARED HOROVOD_NCCL_INCLUDE="$nccl/include" HOROVOD_NCCL_LIB="$work"
    export HOROVOD_CUDA_HOME="${nvcc%/bin/nvcc}"
fi

echo "Compiling Horovod${nvcc:+ with NCCL} (about two minutes, once)"
"$python" -m pip install --quiet --no-cache-dir --no-deps --no-build-isolation --force-reinstall horovod==0.28.1

# Horovod's own launcher listens on every interface. Ours is the same launcher, kept to loopback on one machine.
rm "$bin/horovodrun"
printf '#!/bin/sh\nexec "%s" -m ra_ngcf.models.ra_ngcf.horovodrun "$@"\n' "$bin/$(basename "$python")" >"$bin/horovodrun"
chmod +x "$bin/horovodrun"
