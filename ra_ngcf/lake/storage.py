"""Paths on disk or on S3, with one set of settings, the usual AWS variables, for Arrow, delta-rs and Spark."""

import functools
import os
import re

from pyarrow import fs

from ra_ngcf.errors import UserError


def is_s3(location: str) -> bool:
    return location.startswith(("s3a://", "s3://"))


def locate(location: str) -> tuple[fs.FileSystem, str]:
    """The file system of a location, and the path within it."""
    if is_s3(location):
        return _s3(_endpoint(), _region()), location.partition("://")[2]
    if "://" in location:
        raise UserError(f"{location} is neither a local path nor s3a://bucket/prefix, which are the two supported.")
    return fs.LocalFileSystem(), location


def for_spark(location: str, literal: bool = False) -> str:
    """The location as Spark spells it. Its file readers take globs, unless the path is made `literal`."""
    location = re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", location) if literal else location
    return "s3a://" + location.partition("://")[2] if is_s3(location) else "file://" + location


def delta_options(location: str) -> dict[str, str]:
    if not is_s3(location):
        return {}
    endpoint = _endpoint()
    custom = (
        {"aws_endpoint_url": endpoint, "aws_allow_http": str(endpoint.startswith("http:")).lower()} if endpoint else {}
    )
    return {"aws_region": _region(), **custom}


def spark_options() -> dict[str, str]:
    """No credential is among these: each process finds its own."""
    options = {
        "aws.credentials.provider": "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
        "endpoint.region": _region(),
    }
    if endpoint := _endpoint():
        options |= {"endpoint": endpoint, "path.style.access": "true"}
    variables = {"AWS_REGION": _region()} | ({"AWS_ENDPOINT_URL": endpoint} if endpoint else {})  # for tasks' Arrow
    return {f"spark.hadoop.fs.s3a.{key}": value for key, value in options.items()} | {
        f"spark.executorEnv.{name}": value for name, value in variables.items()
    }


@functools.cache
def _s3(endpoint: str | None, region: str) -> fs.FileSystem:
    """Kept, as each new one looks for credentials and connects again."""
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


def _endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL")


def _region() -> str:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
