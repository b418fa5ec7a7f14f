"""S3 and its like, by the usual AWS variables."""

import functools
import json
import os
import urllib.error
import urllib.request

from pyarrow import fs

from ra_ngcf.errors import UserError
from ra_ngcf.lake.stores.base import Store, first_set

ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")
FOUND_REGIONS = "RA_NGCF_BUCKET_REGIONS"


class S3(Store):
    has_folders = False
    # Each under its own name: AWS_ENDPOINT_URL would send the executors' STS calls to the store too.
    variables = (*ENDPOINTS, *REGIONS, FOUND_REGIONS)

    def filesystem(self, location: str) -> fs.FileSystem:
        return _connected(self.endpoint(), region(location))

    def delta_options(self, location: str) -> dict[str, str]:
        options = {"AWS_REGION": region(location), "aws_conditional_put": "etag", "AWS_S3_ALLOW_UNSAFE_RENAME": "false"}
        if endpoint := self.endpoint():  # beside which delta-rs would not look for a profile or a role
            allow_http = str(endpoint.startswith("http:")).lower()
            options |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": allow_http, "AWS_FORCE_CREDENTIAL_LOAD": "true"}
        return options

    def endpoint(self) -> str | None:
        return first_set(*ENDPOINTS)


def hadoop_options(locations: list[str]) -> dict[str, str]:
    """No credential is among these: each process finds its own."""
    endpoint = first_set(*ENDPOINTS)
    options = {"aws.credentials.provider": "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"}
    options |= {"endpoint": endpoint, "path.style.access": "true"} if endpoint else {}
    options |= {f"bucket.{_bucket(location)}.endpoint.region": region(location) for location in locations}
    return {f"spark.hadoop.fs.s3a.{key}": value for key, value in options.items()}


def region(location: str) -> str:
    """The one that the environment names, or else the bucket's own. Workers and executors inherit the answer."""
    if named := first_set(*REGIONS):
        return named
    found, bucket = json.loads(os.environ.get(FOUND_REGIONS, "{}")), _bucket(location)
    if bucket not in found:
        found[bucket] = _ask_region(bucket)
        os.environ[FOUND_REGIONS] = json.dumps(found)
    return found[bucket]


def _ask_region(bucket: str) -> str:
    """S3 names it in every answer, a refusal too. Arrow's own look-up cannot be pointed at another endpoint."""
    endpoint = (first_set(*ENDPOINTS) or "https://s3.amazonaws.com").rstrip("/")
    try:
        with urllib.request.urlopen(urllib.request.Request(f"{endpoint}/{bucket}", method="HEAD"), timeout=30) as reply:
            headers = reply.headers
    except urllib.error.HTTPError as refusal:
        headers = refusal.headers
    except (OSError, ValueError) as error:
        raise UserError(f"{endpoint} did not say where the bucket {bucket} is ({error}). Set AWS_REGION.") from None
    if not (name := headers.get("x-amz-bucket-region")) and not first_set(*ENDPOINTS):
        raise UserError(
            f"S3 does not know the bucket {bucket}. Check its name; outside AWS's main partition, set AWS_REGION."
        )
    return name or "us-east-1"  # another store, which has no regions


@functools.cache
def _connected(endpoint: str | None, region: str) -> fs.FileSystem:
    """Kept, as each new one looks for credentials and connects again."""
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


def _bucket(location: str) -> str:
    return location.split("/")[2]
