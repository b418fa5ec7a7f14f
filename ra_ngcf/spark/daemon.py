"""PySpark's daemon, which forks an embedded Spark's Python workers, without two costs that it adds to every task.

Before a task, a worker reads the directory of each archive on its path again. After one, it searches all its objects
for cycles. Together those take a fifth of a second, which is most of a small task.
"""

import gc
import importlib
import os
import sys
from pathlib import Path

from ra_ngcf.core import allocator

SHARED = ("numba", "pandas", "pyarrow.dataset", "scipy.sparse")  # imported once, for all the workers


def _without_archives() -> None:
    """Spark's own hold only the PySpark that is installed anyway."""
    for path in [path for path in sys.path if path.startswith(os.environ["SPARK_HOME"]) and Path(path).is_file()]:
        sys.path.remove(path)
        sys.path_importer_cache.pop(path, None)


def _keep_survivors(phase: str, collection: dict[str, int]) -> None:
    """What outlives a task is modules and caches, so it is not searched again."""
    if phase == "stop" and collection["generation"] == 2:
        gc.freeze()


if __name__ == "__main__":
    _without_archives()
    allocator.collect_seldom()
    for name in SHARED:
        importlib.import_module(name)
    from pyspark.daemon import manager

    gc.freeze()
    gc.callbacks.append(_keep_survivors)
    manager()
