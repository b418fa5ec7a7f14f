"""Zips and workbooks, as named streams of bytes. A sheet comes as CSV, so that it is read by the same rules."""

import csv
import functools
import io
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from ra_ngcf.errors import UserError
from ra_ngcf.lake import storage

SUFFIXES = (".zip", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
UNREADABLE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError)  # zipfile's for a password
MAX_WORKBOOK_BYTES = 2**30  # unpacked: about a full sheet of 25 columns
EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits of a number


@dataclass(frozen=True)
class Archive:
    sizes: dict[str, int]  # of each member, unpacked
    open: Callable[[str], Any]


@functools.lru_cache(maxsize=2)
def opened(location: str, modified_ns: int) -> Archive:
    """Kept while the file is unchanged, or each of a zip's many members would read its whole index again."""
    system, path = storage.locate(location)
    file = system.open_input_file(path)
    try:
        if location.lower().endswith(".zip"):
            archive = zipfile.ZipFile(file)
            return Archive({entry.filename: entry.file_size for entry in archive.infolist()}, archive.open)
        sheets = _sheets(location, io.BytesIO(file.read()))
    except (*UNREADABLE, CalamineError) as error:
        raise UserError(f"{location} cannot be read; was it cut off, or has it a password? ({error})") from None
    return Archive({name: len(text) for name, text in sheets.items()}, lambda name: io.BytesIO(sheets[name]))


def _sheets(location: str, content: io.BytesIO) -> dict[str, bytes]:
    entries = zipfile.ZipFile(content).infolist() if zipfile.is_zipfile(content) else []
    if sum(entry.file_size for entry in entries) > MAX_WORKBOOK_BYTES:
        raise UserError(f"{location} unpacks to more than the limit of 1 GB for a workbook. Save it as CSV.")
    content.seek(0)
    workbook, sheets = CalamineWorkbook.from_filelike(content), {}
    for name in workbook.sheet_names:
        text = io.StringIO()
        csv.writer(text).writerows(
            map(_spelt, row) for row in workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
        )
        sheets[name] = text.getvalue().encode()
    return sheets


def _spelt(cell: object) -> object:
    """A number that has lost digits is written so that, as an id, it is rejected."""
    if not isinstance(cell, float) or not cell.is_integer():
        return cell
    return int(cell) if abs(cell) < EXACT_BELOW else f"{cell:.14e}"
