"""Which files a path means, and what they hold."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

import pyarrow as pa
from pyarrow import fs

from ra_ngcf.errors import UserError
from ra_ngcf.lake import storage
from ra_ngcf.lake.folder import Folder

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
        files += [file for file in inside if file.size and not re.search("/[._]", file.path[len(match.path) :])]
    if not files:
        raise UserError(f"{location} is empty.")
    scheme = location.removesuffix(path)
    return sorted(
        (File(scheme + file.path, file.size, file.mtime_ns) for file in files), key=lambda file: file.location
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


def _glob(system: fs.FileSystem, pattern: str) -> list[fs.FileInfo]:
    fixed = re.split(r"[*?\[]", pattern)[0]
    if fixed == pattern:
        return []
    folder = fixed.rpartition("/")[0]
    selector = fs.FileSelector(folder, allow_not_found=True, recursive="/" in pattern[len(fixed) :])
    return [found for found in system.get_file_info(selector) if PurePosixPath(found.path).match(pattern)]
