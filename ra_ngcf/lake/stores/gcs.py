"""Google Cloud Storage, by Application Default Credentials."""

import functools
import json
from datetime import timedelta

from pyarrow import fs

from ra_ngcf.lake.stores.base import Store, first_set

RETRY_SECONDS = 120  # Arrow's own is a quarter of an hour, in silence


class Gcs(Store):
    has_folders = False
    variables = ("STORAGE_EMULATOR_HOST",)

    def filesystem(self, location: str) -> fs.FileSystem:
        return _connected(self.endpoint())

    def delta_options(self, location: str) -> dict[str, str]:
        if not (endpoint := self.endpoint()):
            return {}
        nobody = dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
        account = nobody | {"gcs_base_url": endpoint, "disable_oauth": True}
        return {"google_service_account_key": json.dumps(account), "allow_http": "true"}

    def endpoint(self) -> str | None:
        emulator = first_set(*self.variables)
        return emulator and (emulator if "://" in emulator else f"http://{emulator}").rstrip("/")


@functools.cache
def _connected(endpoint: str | None) -> fs.FileSystem:
    scheme, _, host = (endpoint or "").partition("://")
    emulator = {"anonymous": True, "scheme": scheme, "endpoint_override": host} if endpoint else {}
    return fs.GcsFileSystem(retry_time_limit=timedelta(seconds=RETRY_SECONDS), **emulator)
