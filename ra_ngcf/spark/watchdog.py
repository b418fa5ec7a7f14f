"""Ends a job that no executor takes up. Spark would wait for ever, and says so only in its log."""

import contextlib
import threading
import time
from typing import Any

from py4j.protocol import Py4JError
from pyspark import SparkContext


def watch(context: SparkContext, patience: float) -> None:
    threading.Thread(target=_cancel_when_starved, args=[context, patience], daemon=True).start()


def _cancel_when_starved(context: Any, patience: float) -> None:
    tracker, last_fed = context.statusTracker(), time.monotonic()
    reason = (
        f"The cluster at {context.master} gave this job no executor for {patience:g} s (spark.executor_wait_seconds). "
        "Check that its workers are up, and have the memory and cores that an executor asks for."
    )
    with contextlib.suppress(Py4JError, OSError, AttributeError):  # the session has ended
        while True:
            time.sleep(min(patience / 4, 5))
            stages = [tracker.getStageInfo(stage) for stage in tracker.getActiveStageIds()]
            if not stages or any(stage and stage.numActiveTasks for stage in stages):
                last_fed = time.monotonic()
            elif time.monotonic() - last_fed > patience:
                for job in tracker.getActiveJobsIds():
                    context._jsc.sc().cancelJob(job, reason)  # PySpark's own calls take no reason
