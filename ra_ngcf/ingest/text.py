"""A text file in blocks of UTF-8, so that memory does not grow with the file, or with a line that never ends."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ra_ngcf.config.loading import encoding_of
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import archives
from ra_ngcf.ingest.files import File

MAX_ROW_BYTES = 2**20
BLOCK_BYTES = 2**22
SPAN_BYTES = 2**25  # of a large file, for one task


@dataclass(frozen=True)
class Span:
    """The lines of a file that start within [start, stop)."""

    file: File
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    @classmethod
    def whole(cls, file: File) -> Span:
        return cls(file, 0, file.size)


def spans(file: File, encoding: str | None, quote: str = "") -> list[Span]:
    """One for the whole file, unless it is large and each of its first lines is a row."""
    if file.compressed or file.size <= SPAN_BYTES:
        return [Span.whole(file)]
    sample = file.head(BLOCK_BYTES)
    lines = sample.split(b"\n")[:-1]
    quoted_breaks = quote and quote.encode() in sample and any(line.count(quote.encode()) % 2 for line in lines)
    if not lines or quoted_breaks or b"\0" in sample or "\n".encode(encoding or "utf-8") != b"\n":
        return [Span.whole(file)]
    return [Span(file, start, min(start + SPAN_BYTES, file.size)) for start in range(0, file.size, SPAN_BYTES)]


def blocks(span: Span, encoding: str | None, size: int = BLOCK_BYTES) -> Iterator[bytes]:
    """With no `encoding`, the first block that is not plain ASCII settles it."""
    decoder, at_start = None, True
    try:
        with _opened(span) as stream:
            while block := stream.read(size) + stream.readline(MAX_ROW_BYTES):
                if b"\0" in block and len(block) % 2:  # half a character of UTF-16
                    block += stream.read(1)
                if encoding or b"\0" in block or not block.isascii():
                    encoding = encoding or encoding_of(_whole_characters(block, more=bool(stream.peek(1))), span.file)
                    decoder = decoder or codecs.getincrementaldecoder(encoding)()
                    block = decoder.decode(block, final=not stream.peek(1)).encode()
                yield block.removeprefix(codecs.BOM_UTF8) if at_start else block
                at_start = False
    except UnicodeError as error:
        raise UserError(
            f"{span.file} is not all {encoding} ({error}). Name its encoding, as in encoding: cp1252."
        ) from None
    except archives.UNREADABLE as error:
        raise UserError(f"{span.file} cannot be read to its end; was it cut off? ({error})") from None


def lines(span: Span, encoding: str | None, size: int = BLOCK_BYTES) -> Iterator[bytes]:
    """Blocks of whole lines, each with its line break."""
    rest = b""
    for block in blocks(span, encoding, size):
        block = rest + block
        if len(block) > MAX_ROW_BYTES and _longest_line(block) > MAX_ROW_BYTES:
            raise UserError(f"{span.file} has a row longer than the limit of {MAX_ROW_BYTES:,} bytes.")
        end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
        rest = block[end:]
        if end:
            yield block[:end]
    if rest:
        yield rest + b"\n"


def _whole_characters(block: bytes, more: bool) -> bytes:
    """A line that is longer than a block is cut anywhere. In UTF-8, a character ends before the next ASCII byte."""
    return block.rstrip(bytes(range(128, 256))) if more and b"\0" not in block else block


def _longest_line(block: bytes) -> int:
    codes = np.frombuffer(block, np.uint8)
    breaks = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
    return int(np.diff(breaks, prepend=-1, append=len(block)).max()) - 1


def _opened(span: Span) -> io.BufferedReader:
    if span.size == span.file.size:
        return span.file.open()
    with span.file.open() as stream:
        if span.start:
            stream.seek(span.start - 1)
            stream.readline(MAX_ROW_BYTES + 1)
        remaining = span.stop - stream.tell()
        content = stream.read(remaining - 1) + stream.readline(MAX_ROW_BYTES + 1) if remaining > 0 else b""
    return io.BufferedReader(io.BytesIO(content))
