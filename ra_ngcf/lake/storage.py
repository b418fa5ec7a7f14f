"""Locations on a disk or on a store, as Arrow, delta-rs and Spark each need them."""

import contextlib
import os
import re
import secrets
from collections.abc import Iterable
from typing import Any

from pyarrow import fs

from ra_ngcf.errors import UserError
from ra_ngcf.lake.stores import s3
from ra_ngcf.lake.stores.azure import Azure
from ra_ngcf.lake.stores.base import Store
from ra_ngcf.lake.stores.gcs import Gcs
from ra_ngcf.lake.stores.hdfs import Hdfs

STORES = {"s3a": s3.S3(), "s3": s3.S3(), "gs": Gcs(), "abfss": Azure(), "abfs": Azure(), "hdfs": Hdfs()}


def store(location: str) -> Store:
    if is_local(location):
        return Store()
    if (scheme := location.partition("://")[0]) not in STORES:
        raise UserError(
            f"{scheme}:// is not a store on which commits are known to be safe. "
            "Use a local path, s3a://, gs://, abfss:// or hdfs://."
        )
    return STORES[scheme]


def is_local(location: str) -> bool:
    return "://" not in location


def is_s3(location: str) -> bool:
    return isinstance(store(location), s3.S3)


def locate(location: str) -> tuple[fs.FileSystem, str]:
    """The file system of a location, and the path within it."""
    return store(location).filesystem(location), store(location).path(location)


def delta_options(location: str) -> dict[str, str]:
    return store(location).delta_options(location)


def for_spark(location: str) -> str:
    return "file://" + location if is_local(location) else re.sub("^s3://", "s3a://", location)


def spark_options(locations: Iterable[str]) -> dict[str, str]:
    """For what Spark reads itself. On other stores than S3 it has the platform's own connector and settings."""
    on_s3 = list(filter(is_s3, locations))
    return s3.hadoop_options(on_s3) if on_s3 else {}


def executor_options(locations: Iterable[str]) -> dict[str, str]:
    """What executors must be told of the stores."""
    names = set()
    for location in locations:
        locate(location)  # which finds a bucket's region
        names |= set(store(location).variables)
    return {f"spark.executorEnv.{name}": os.environ[name] for name in sorted(names) if os.environ.get(name)}


def refuse_unsafe(lake: str) -> None:
    """A commit counts on the store to refuse a file that exists. One that is not the cloud's own may not."""
    if not (endpoint := store(lake).endpoint()):
        return
    import obstore.exceptions
    import obstore.store

    options = {key.lower(): value for key, value in delta_options(lake).items()}
    client: Any = {"allow_http": endpoint.startswith("http:")}
    config: Any = {key: value for key, value in options.items() if not re.search("allow_|force_", key)}
    probing, name = obstore.store.from_url(lake, config=config, client_options=client), f".probe-{secrets.token_hex(8)}"
    try:
        probing.put(name, b"", mode="create")
        with contextlib.suppress(obstore.exceptions.AlreadyExistsError, obstore.exceptions.PreconditionError):
            try:
                probing.put(name, b"", mode="create")
            finally:
                probing.delete(name)
            raise UserError(f"{endpoint} ignores conditional writes, so two jobs could lose each other's commits.")
    except obstore.exceptions.BaseError as error:
        raise UserError(
            f"{endpoint} refused a conditional write, which commits need: {str(error).splitlines()[0]}"
        ) from None
