"""glibc's allocator, set up for training on a CPU.

By default it hands each large tensor back to the kernel, and the page faults double a step's time. Told to keep them,
it fragments, as its per-thread caches pin the gaps between aligned blocks: memory doubles. Those caches can only be
turned off as a process starts.
"""

import ctypes
import gc
import os
import platform
import sys

TUNABLES = {"tcache_count": 0, "mxfast": 0, "mmap_max": 0, "trim_threshold": 2**40}
ENVIRONMENT = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{name}={value}" for name, value in TUNABLES.items())}
RESTARTED = "RA_NGCF_RESTARTED"


def restart_tuned() -> None:
    """Start this process again with those settings, unless the user has their own. Its children do not inherit them."""
    if os.environ.pop(RESTARTED, None):
        os.environ.pop("GLIBC_TUNABLES", None)
    elif _is_glibc() and "GLIBC_TUNABLES" not in os.environ:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | ENVIRONMENT | {RESTARTED: "1"})


def limit_spinning() -> None:
    """Before torch is imported. Its idle threads spin so long that two jobs on the same cores are five times slower."""
    os.environ.setdefault("GOMP_SPINCOUNT", "500")


def collect_seldom() -> None:
    """At Python's own rate, the search for cycles takes a quarter of the time that our libraries need to load."""
    gc.set_threshold(50_000)


def release() -> None:
    """Give freed memory back, for the stages that follow."""
    import pyarrow as pa  # which the command line's start must not wait for

    pa.default_memory_pool().release_unused()
    if _is_glibc():
        ctypes.CDLL(None).malloc_trim(0)


def _is_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
