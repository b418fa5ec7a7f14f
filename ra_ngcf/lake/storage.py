"""Paths on disk or on S3, with one set of settings, the usual AWS variables, for Arrow, delta-rs and Spark."""

import functools
import json
import os
import re
import urllib.error
import urllib.request
from collections.abc import Iterable

from pyarrow import fs

from ra_ngcf.errors import UserError

ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")
FOUND_REGIONS = "RA_NGCF_BUCKET_REGIONS"


def is_s3(location: str) -> bool:
    return location.startswith(("s3a://", "s3://"))


def is_local(location: str) -> bool:
    return "://" not in location


def locate(location: str) -> tuple[fs.FileSystem, str]:
    """The file system of a location, and the path within it."""
    if is_s3(location):
        return _s3(_endpoint(), region(location)), location.partition("://")[2]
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
    options = {"AWS_REGION": region(location)}
    if endpoint := _endpoint():  # beside which delta-rs would not look for a profile or a role
        allow_http = str(endpoint.startswith("http:")).lower()
        options |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": allow_http, "AWS_FORCE_CREDENTIAL_LOAD": "true"}
    return options


def spark_options(locations: Iterable[str]) -> dict[str, str]:
    """No credential is among these: each process finds its own."""
    regions = {_bucket(location): region(location) for location in locations if is_s3(location)}
    if not regions:
        return {}
    hadoop = {
        "aws.credentials.provider": "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
        "endpoint": _endpoint(),
        "path.style.access": _endpoint() and "true",
    } | {f"bucket.{bucket}.endpoint.region": name for bucket, name in regions.items()}
    # Each under its own name: AWS_ENDPOINT_URL would send the executors' STS calls to the store too.
    variables = {name: os.environ.get(name) for name in (*ENDPOINTS, *REGIONS, FOUND_REGIONS)}
    return {f"spark.hadoop.fs.s3a.{key}": value for key, value in hadoop.items() if value} | {
        f"spark.executorEnv.{name}": value for name, value in variables.items() if value
    }


def region(location: str) -> str:
    """The one that the environment names, or else the bucket's own. Workers and executors inherit the answer."""
    if named := _first_set(REGIONS):
        return named
    found, bucket = json.loads(os.environ.get(FOUND_REGIONS, "{}")), _bucket(location)
    if bucket not in found:
        found[bucket] = _ask_region(bucket)
        os.environ[FOUND_REGIONS] = json.dumps(found)
    return found[bucket]


def _ask_region(bucket: str) -> str:
    """S3 names it in every answer, a refusal too. Arrow's own look-up cannot be pointed at another endpoint."""
    endpoint = (_endpoint() or "https://s3.amazonaws.com").rstrip("/")
    try:
        with urllib.request.urlopen(urllib.request.Request(f"{endpoint}/{bucket}", method="HEAD"), timeout=30) as reply:
            headers = reply.headers
    except urllib.error.HTTPError as refusal:
        headers = refusal.headers
    except (OSError, ValueError) as error:
        raise UserError(f"{endpoint} did not say where the bucket {bucket} is ({error}). Set AWS_REGION.") from None
    if not (name := headers.get("x-amz-bucket-region")) and not _endpoint():
        raise UserError(
            f"S3 does not know the bucket {bucket}. Check its name; outside AWS's main partition, set AWS_REGION."
        )
    return name or "us-east-1"  # another store, which has no regions


@functools.cache
def _s3(endpoint: str | None, region: str) -> fs.FileSystem:
    """Kept, as each new one looks for credentials and connects again."""
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


def _bucket(location: str) -> str:
    return location.split("/")[2]


def _endpoint() -> str | None:
    return _first_set(ENDPOINTS)


def _first_set(variables: tuple[str, ...]) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)
