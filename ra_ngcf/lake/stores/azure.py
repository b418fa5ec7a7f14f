"""Azure Blob Storage and Data Lake Storage, as `abfss://container@account.dfs.core.windows.net/path`.

Credentials are an account key, a SAS token, or else Azure's default chain: a service principal or a managed identity.
"""

import functools
import re

from pyarrow import fs

from ra_ngcf.errors import UserError
from ra_ngcf.lake.stores.base import Store, first_set

LOCATION = re.compile(r"(abfss?://([^@/]+)@([^./]+)\.[^/]+)(.*)", re.DOTALL)
KEYS = ("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ACCESS_KEY", "AZURE_STORAGE_KEY")
TOKENS = ("AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY")


class Azure(Store):
    has_folders = False
    can_move = False  # only where the account has a hierarchical namespace
    variables = ("AZURE_STORAGE_ENDPOINT",)

    def filesystem(self, location: str) -> fs.FileSystem:
        return _connected(_parts(location)[3], self.endpoint(), first_set(*KEYS), first_set(*TOKENS))

    def path(self, location: str) -> str:
        return _parts(location)[2] + _parts(location)[4]

    def location(self, like: str, path: str) -> str:
        return _parts(like)[1] + path.removeprefix(_parts(like)[2])

    def delta_options(self, location: str) -> dict[str, str]:
        endpoint = self.endpoint()
        options = {"azure_storage_account_key": first_set(*KEYS), "azure_storage_sas_key": first_set(*TOKENS)}
        options |= {
            "azure_storage_endpoint": endpoint,
            "allow_http": endpoint and str(endpoint.startswith("http:")).lower(),
        }
        return {key: value for key, value in options.items() if value}

    def endpoint(self) -> str | None:
        return first_set(*self.variables)


def _parts(location: str) -> re.Match[str]:
    if parts := LOCATION.fullmatch(location):
        return parts
    raise UserError(f"{location} should be abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH.")


@functools.cache
def _connected(account: str, endpoint: str | None, key: str | None, token: str | None) -> fs.FileSystem:
    options = {"account_key": key} if key else {"sas_token": "?" + token.removeprefix("?")} if token else {}
    if endpoint:
        scheme, _, host = endpoint.split("/")[:3]
        for service in ("blob", "dfs"):
            options |= {f"{service}_storage_authority": host, f"{service}_storage_scheme": scheme.rstrip(":")}
    return fs.AzureFileSystem(account, **options)
