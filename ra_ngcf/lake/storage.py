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
    options = _variables()
    if endpoint := _endpoint():  # beside which delta-rs would not look for a profile or a role
        options |= {"AWS_ALLOW_HTTP": str(endpoint.startswith("http:")).lower(), "AWS_FORCE_CREDENTIAL_LOAD": "true"}
    return options


def spark_options() -> dict[str, str]:
    """No credential is among these: each process finds its own."""
    hadoop = {
        "aws.credentials.provider": "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
        "endpoint.region": _region(),
        "endpoint": _endpoint(),
        "path.style.access": _endpoint() and "true",
    }
    return {f"spark.hadoop.fs.s3a.{key}": value for key, value in hadoop.items() if value} | {
        f"spark.executorEnv.{name}": value for name, value in _variables().items()
    }


@functools.cache
def _s3(endpoint: str | None, region: str | None) -> fs.FileSystem:
    """Kept, as each new one looks for credentials and connects again."""
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


def _variables() -> dict[str, str]:
    return {name: value for name, value in (("AWS_ENDPOINT_URL", _endpoint()), ("AWS_REGION", _region())) if value}


def _endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def _region() -> str | None:
    """On AWS with no variable set, each library asks the profile or the instance."""
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or (_endpoint() and "us-east-1")
