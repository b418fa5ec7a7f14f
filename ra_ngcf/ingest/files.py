"""Which files a path means."""

import hashlib
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import unquote

from pyarrow import fs
from wcmatch import glob

from ra_ngcf.errors import UserError
from ra_ngcf.ingest import archives
from ra_ngcf.lake import storage
from ra_ngcf.lake.folder import Folder

HIDDEN = re.compile(r"/([._]|~\$)")  # `~$` starts the lock file of an open workbook
COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")
REQUESTS_AT_ONCE = 32


@dataclass(frozen=True)
class File:
    """A file, or one `member` of it: a zip's entry, or a workbook's sheet as CSV."""

    location: str
    size: int
    modified_ns: int
    member: str = ""

    def __str__(self) -> str:
        return f"{self.location} ({self.member})" if self.member else self.location

    @property
    def compressed(self) -> bool:
        return bool(self.member) or self.location.endswith(COMPRESSED)

    def open(self) -> io.BufferedReader:
        """Its content, unpacked. Only a file that is not compressed can seek."""
        if self.member:
            return io.BufferedReader(archives.opened(self.location, self.modified_ns).open(self.member))
        system, path = storage.locate(self.location)
        return io.BufferedReader(system.open_input_stream(path) if self.compressed else system.open_input_file(path))

    def head(self, size: int) -> bytes:
        try:
            with self.open() as stream:
                return stream.read(size)
        except archives.UNREADABLE as error:
            raise UserError(f"{self} cannot be read: {error}") from None


def find(location: str) -> list[File]:
    """The file, the files under the folder, or those that match the glob. Hidden and empty ones are left out."""
    system, path = storage.locate(location)
    named = system.get_file_info(path)
    if named.is_file:
        found = [named]
    elif named.type == fs.FileType.Directory:
        found = _visible(system, path)
    else:
        found = _matching(system, path)
        if not found:
            raise UserError(f"{location} does not exist. Relative paths start from the config file's folder.")
    store = storage.store(location)
    files = [
        File(store.location(location, file.path), file.size, file.mtime_ns or 0)
        for file in found
        if file.is_file and file.size
    ]
    if not files:
        raise UserError(f"{location} is empty.")
    return sorted(files, key=str)


def unpacked(files: list[File]) -> list[File]:
    """With each zip's entries and each workbook's sheets in its place."""
    found = []
    for file in files:
        if not (file.location.lower().endswith(archives.SUFFIXES) and file.head(4) in archives.SIGNATURES):
            found.append(file)
            continue
        sizes = archives.opened(file.location, file.modified_ns).sizes
        members = [name for name in sorted(sizes) if sizes[name] and not HIDDEN.search(f"/{name}")]
        if not members:
            raise UserError(f"{file} is empty.")
        found += [File(file.location, sizes[name], file.modified_ns, name) for name in members]
    return found


def format_of(location: str, files: list[File]) -> str:
    if files[0].location != location and Folder(location).has_table(""):
        return "delta"
    head = files[0].head(4096)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith(archives.SIGNATURES):
        raise UserError(f"{files[0]} is a workbook or a zip. Unpack it, or end its name in .xlsx, .xls, .ods or .zip.")
    return "json" if re.match(rb"(\xef\xbb\xbf)?[\s\[]*\{", head) else "csv"


def copies(location: str, files: list[File]) -> list[File]:
    """Those that repeat an earlier file, byte for byte, under the same `key=value` folders."""

    def likeness(file: File) -> tuple:
        return file.size, *folder_columns(location, file).items()

    def digest(file: File) -> bytes:
        with file.open() as stream:
            return hashlib.file_digest(stream, "sha256").digest()

    alike = Counter(map(likeness, files))
    suspects = sorted((file for file in files if alike[likeness(file)] > 1), key=lambda file: len(str(file)))
    originals: dict[tuple, File] = {}
    digests = zip(suspects, each(digest, suspects), strict=True)
    return [file for file, content in digests if originals.setdefault((content, *likeness(file)), file) != file]


def each[Result](work: Callable[[File], Result], files: Sequence[File]) -> list[Result]:
    """Many at once on a store, where the time goes in waiting."""
    if not files or storage.is_local(files[0].location):
        return list(map(work, files))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        return list(threads.map(work, files))


def root(location: str) -> str:
    """The folder under which `key=value` folders are columns: the one named, or a glob's fixed part."""
    fixed = re.split(r"[*?\[]", location)[0]
    return location if fixed == location else fixed.rpartition("/")[0]


def folder_columns(location: str, file: File) -> dict[str, str]:
    within = f"{file.location[len(root(location)) :]}/{file.member}".rstrip("/")
    return {key: unquote(value) for key, value in re.findall(r"/(\w+)=([^/]*)(?=/)", within)}


def _visible(system: fs.FileSystem, folder: str, recursive: bool = True) -> list[fs.FileInfo]:
    inside = system.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=recursive))
    return [entry for entry in inside if not HIDDEN.search(entry.path[len(folder) :])]


def _matching(system: fs.FileSystem, pattern: str) -> list[fs.FileInfo]:
    """What matches, and what is inside the folders that do, from one listing."""
    folder = root(pattern)
    rest = pattern[len(folder) + 1 :]
    if not rest:
        return []
    matcher = glob.compile([rest, f"{rest}/**"], flags=glob.GLOBSTAR)

    def matches(recursive: bool) -> list[fs.FileInfo]:
        return [entry for entry in _visible(system, folder, recursive) if matcher.match(entry.path[len(folder) + 1 :])]

    if "/" not in rest and "**" not in rest and all(entry.is_file for entry in matches(recursive=False)):
        return matches(recursive=False)
    return matches(recursive=True)
