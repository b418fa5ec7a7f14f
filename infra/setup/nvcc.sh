#!/bin/sh
# Prints the CUDA compiler to build Horovod's NCCL support with, or nothing. Where a GPU goes without, it says so.
# NVIDIA's images set CUDA_VERSION, and are built with no GPU.
set -eu
nvidia-smi >/dev/null 2>&1 || [ -n "${CUDA_VERSION:-}" ] || exit 0
home=${CUDA_HOME:-${CUDA_PATH:-/usr/local/cuda}}
for nvcc in "$home/bin/nvcc" "$(command -v nvcc || true)"; do
    if [ -x "$nvcc" ]; then
        exec readlink -f "$nvcc"
    fi
done
echo "No nvcc in $home/bin or on the PATH, so Horovod is built without NCCL: GPU workers will sum through host" \
    "memory, which is slower. For NCCL, install the CUDA toolkit, set CUDA_HOME, and run infra/setup/horovod.sh." >&2
