"""Array work as Spark tasks, with Spark's shuffle between them."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from pyspark import RDD
from pyspark.sql import SparkSession

from ra_ngcf.core import allocator
from ra_ngcf.core.executors import Executors, Receiver


class SparkExecutors(Executors):
    def __init__(self, spark: SparkSession) -> None:
        self.context = spark.sparkContext
        super().__init__(self.context.defaultParallelism)

    def map(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        return self._each(tasks).map(partial(_released_after, work)).collect()

    def reduce(self, work: Callable[[Any], Any], tasks: Sequence[Any], merge: Callable[[Any, Any], Any]) -> Any:
        """Few results at once reach the driver, and they are merged in a fixed order."""
        slices = min(len(tasks), max(self.cores, 8))
        return self.context.parallelize(tasks, slices).map(work).reduce(merge)

    def shuffle(
        self, send: Callable[[Any], Iterable[tuple[int, Any]]], tasks: Sequence[Any], *receivers: Receiver
    ) -> list[Any]:
        sent = self._each(tasks).flatMap(send)
        for receiver in receivers:
            addressed = sent.mapPartitionsWithIndex(_signed).partitionBy(receiver.tasks, int)
            sent = addressed.mapPartitionsWithIndex(partial(_receive, receiver))
        return sent.values().collect()

    def _each(self, tasks: Sequence[Any]) -> RDD:
        return self.context.parallelize(tasks, max(1, len(tasks)))


def _signed(sender: int, pieces: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, tuple[int, Any]]]:
    return ((number, (sender, piece)) for number, piece in pieces)


def _receive(receiver: Receiver, number: int, received: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    pieces = [piece for _, piece in sorted((signed for _, signed in received), key=operator.itemgetter(0))]
    yield from receiver.work(number, pieces)
    del pieces
    allocator.release()


def _released_after(work: Callable[[Any], Any], task: Any) -> Any:
    """Spark keeps its Python workers for later tasks."""
    result = work(task)
    allocator.release()
    return result
