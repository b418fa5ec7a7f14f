"""Which files a path means, and what they hold."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from ra_ngcf.errors import UserError
from ra_ngcf.lake import storage
from ra_ngcf.lake.folder import Folder

HIDDEN = re.compile("/[._]")
COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")


@dataclass(frozen=True)
class File:
    location: str
    size: int
    modified_ns: int

    @property
    def compressed(self) -> bool:
        return self.location.endswith(COMPRESSED)

    def open(self, seekable: bool = False) -> pa.NativeFile:
        system, path = storage.locate(self.location)
        return system.open_input_file(path) if seekable else system.open_input_stream(path)

    def head(self, size: int) -> bytes:
        try:
            with self.open() as stream:
                return stream.read(size)
        except OSError as error:
            raise UserError(f"{self.location} cannot be read: {error}") from None


def find(location: str) -> list[File]:
    """The file, the files under the folder, or those that match the glob. Hidden and empty ones are left out."""
    system, path = storage.locate(location)
    found = [system.get_file_info(path)]
    if found[0].type == fs.FileType.NotFound:
        found = _glob(system, path)
    if not found:
        raise UserError(f"{location} does not exist. Relative paths start from the config file's folder.")
    files = []
    for match in found:
        inside = [match] if match.is_file else system.get_file_info(fs.FileSelector(match.path, recursive=True))
        files += [file for file in inside if file.size and not HIDDEN.search(file.path[len(match.path) :])]
    if not files:
        raise UserError(f"{location} is empty.")
    scheme = location.removesuffix(path)
    return sorted(
        {File(scheme + file.path, file.size, file.mtime_ns) for file in files}, key=lambda file: file.location
    )


def format_of(location: str, files: list[File]) -> str:
    if files[0].location != location and Folder(location).has_table(""):
        return "delta"
    head = files[0].head(4096)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{files[0].location} is a workbook or a zip archive. Save it as CSV, or unpack it.")
    return "json" if re.match(rb"(\xef\xbb\xbf)?[\s\[]*\{", head) else "csv"


def root(location: str) -> str:
    """The folder under which `key=value` folders are columns: the one named, or a glob's fixed part."""
    fixed = re.split(r"[*?\[]", location)[0]
    return location if fixed == location else fixed.rpartition("/")[0]


def folder_columns(location: str, file: File) -> dict[str, str]:
    return {
        key: unquote(value) for key, value in re.findall(r"/(\w+)=([^/]*)(?=/)", file.location[len(root(location)) :])
    }


def _glob(system: fs.FileSystem, pattern: str) -> list[fs.FileInfo]:
    """`*` stays within a name, and `**/` is any number of folders."""
    folder = root(pattern)
    rest = pattern[len(folder) :]
    if not rest:
        return []
    wildcards = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    tokens = re.findall(r"\*\*/?|\[[^\]]+\]|.", rest)
    regex = "".join(wildcards.get(t) or (t.replace("[!", "[^") if len(t) > 1 else re.escape(t)) for t in tokens)
    inside = system.get_file_info(
        fs.FileSelector(folder, allow_not_found=True, recursive=rest.count("/") > 1 or "**" in rest)
    )
    return [
        each for each in inside if re.fullmatch(regex, name := each.path[len(folder) :]) and not HIDDEN.search(name)
    ]
