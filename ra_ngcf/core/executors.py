"""Runs array work as tasks. These run them in this process; `spark/executors.py` has the same on Spark."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """Run jobs side by side. One of Spark's is then planned while another runs."""
    threads = ThreadPoolExecutor(len(jobs) or 1)
    started = [threads.submit(job) for job in jobs]
    threads.shutdown(wait=False)  # so that Ctrl-C need not wait for them
    wait(started)
    return [job.result() for job in started]


class Receiver(NamedTuple):
    """The tasks after a shuffle. `work` takes a task's number and what was sent to it, in the order of the senders."""

    tasks: int
    work: Callable[[int, list[Any]], Iterable[tuple[int, Any]]]


class Executors:
    def __init__(self, cores: int | None = None) -> None:
        self.cores = cores or os.cpu_count() or 1

    def map(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        with ThreadPoolExecutor(self.cores) as threads:
            return list(threads.map(work, tasks))

    def reduce(self, work: Callable[[Any], Any], tasks: Sequence[Any], merge: Callable[[Any, Any], Any]) -> Any:
        return functools.reduce(merge, map(work, tasks))

    def shuffle(
        self, send: Callable[[Any], Iterable[tuple[int, Any]]], tasks: Sequence[Any], *receivers: Receiver
    ) -> list[Any]:
        """Each task yields (the number of a task of the next step, a piece). Returns the last step's pieces."""
        sent = self.map(lambda task: list(send(task)), tasks)
        for receiver in receivers:
            sent = self._delivered(sent, receiver)
        return [piece for pieces in sent for _, piece in pieces]

    def _delivered(self, sent: list[list[tuple[int, Any]]], receiver: Receiver) -> list[list[tuple[int, Any]]]:
        received = defaultdict(list)
        for number, piece in (each for pieces in sent for each in pieces):
            received[number].append(piece)
        return self.map(lambda number: list(receiver.work(number, received.pop(number, []))), range(receiver.tasks))
