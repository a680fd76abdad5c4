"""A file as blocks of whole lines, decompressed and decoded in flat memory."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.ingestion.sources import SourceFile
from kgrec.models.arrays import Array
from kgrec.models.errors import KgrecError
from kgrec.models.numerics.threads import one_ahead
from kgrec.models.system.progress import progress_bar

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 4 << 20
MAX_EXPANSION = 200
EXPANSION_CHECKED_FROM_BYTES = 32 << 20
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Block:
    first_line: int
    data: bytes
    """UTF-8. Every line ends with one line feed."""

    @cached_property
    def offsets(self) -> Array:
        """[n + 1]: where each line starts."""
        ends = np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord("\n")) + 1
        return np.concatenate([[0], ends])

    @cached_property
    def lines(self) -> pa.StringArray:
        return self.cut(self.offsets)

    @cached_property
    def blank(self) -> Array:
        """[n] bool"""
        return pc.ascii_is_space(self.lines).to_numpy(zero_copy_only=False)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def cut(self, offsets: Array) -> pa.StringArray:
        """The pieces between `offsets`, without a copy."""
        starts = pa.py_buffer(offsets.astype(np.int32))
        return pa.StringArray.from_buffers(len(offsets) - 1, starts, pa.py_buffer(self.data))

    def line(self, index: int) -> str:
        return self.data[self.offsets[index] : self.offsets[index + 1]].decode()

    def numbered_line(self, number: int) -> str:
        return self.line(number - self.first_line)

    def after(self, lines: int) -> "Block":
        return Block(self.first_line + lines, self.data[self.offsets[lines] :])

    def sample(self, count: int = 50) -> dict[int, str]:
        """The first lines that are not blank, by index."""
        return {index: self.line(index).rstrip("\n") for index in np.flatnonzero(~self.blank)[:count].tolist()}


@contextmanager
def open_bytes(file: SourceFile) -> Iterator[tuple[Any, Callable[[], int]]]:
    """Yield the decompressed stream, and a function that says how far into the stored file it has come."""
    with ExitStack() as stack:
        try:
            stream: Any = stack.enter_context(file.path.open("rb"))
            position = stream.tell
            if file.member:
                stream = stack.enter_context(stack.enter_context(zipfile.ZipFile(stream)).open(file.member))
            start = stream.peek(8)
        except (*_DAMAGE, RuntimeError) as error:
            raise KgrecError(f"{file.name}: cannot be opened ({error}). Check the file.") from None
        for magic, decompressor in _DECOMPRESSORS.items():
            if start.startswith(magic):
                stream = stack.enter_context(decompressor(stream))
        yield stream, position


def read_blocks(file: SourceFile, encoding: str) -> Generator[Block, None, None]:
    """Each block is decompressed while the caller works on the one before."""
    with closing(_blocks(file, encoding)) as blocks:
        yield from one_ahead(blocks)


def _blocks(file: SourceFile, encoding: str) -> Generator[Block, None, None]:
    decoder = codecs.getincrementaldecoder(encoding)()
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    line, rest = 1, b""
    for chunk in _chunks(file):
        try:
            text = decoder.decode(chunk, final=not chunk)
            if line == 1 and text[:200].count("\0") > len(text[:200]) / 3:
                raise UnicodeError  # UTF-16 passes for UTF-8 or Latin-1, with a NUL beside each letter.
            data = rest + (chunk if is_utf8 else text.encode())
        except UnicodeError as error:
            raise _misencoded(file, encoding, line, error) from None
        if line == 1:
            data = data.removeprefix(codecs.BOM_UTF8)
        if data and not chunk:
            data += b"\n"
        if b"\r" in data:
            # A last carriage return waits, since its line feed may be in the next chunk.
            data = re.sub(rb"\r(?!\Z)", b"\n", data.replace(b"\r\n", b"\n"))
        end = data.rfind(b"\n") + 1
        block, rest = Block(line, data[:end]), data[end:]
        too_long = np.flatnonzero(np.diff(block.offsets, append=len(data)) > MAX_LINE_BYTES)
        if len(too_long):
            raise KgrecError(
                f"{file.name}, line {line + too_long[0]}: longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
                "The file must be text, with one record on each line."
            )
        line += len(block)
        if end:
            yield block


def _chunks(file: SourceFile) -> Iterator[bytes]:
    """The last chunk is empty."""
    with open_bytes(file) as (stream, position), progress_bar(file.name, file.path.stat().st_size) as show:
        start, expanded = position(), 0
        while True:
            try:
                chunk = stream.read(BLOCK_BYTES)
            except _DAMAGE as error:
                raise KgrecError(
                    f"{file.name}: the archive is truncated or damaged ({error}). Fetch it again."
                ) from None
            if not expanded:
                _refuse_containers(file, chunk)
            expanded += len(chunk)
            limit_expansion(file, expanded, position() - start)
            show(position())
            yield chunk
            if not chunk:
                return


def limit_expansion(file: SourceFile, expanded: int, stored: int) -> None:
    if expanded > max(EXPANSION_CHECKED_FROM_BYTES, MAX_EXPANSION * stored):
        raise KgrecError(
            f"{file.name}: expands past the limit of {MAX_EXPANSION} times its size. "
            "If you trust it, decompress it yourself."
        )


def _refuse_containers(file: SourceFile, start: bytes) -> None:
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or start[257:262] == b"ustar":
        raise KgrecError(
            f"{file.name}: this is a workbook or an archive, not text. Let a workbook's name end in .xlsx "
            "or .xls and a zip's in .zip, and unpack a tar."
        )


def _misencoded(file: SourceFile, encoding: str, line: int, error: UnicodeError) -> KgrecError:
    if isinstance(error, UnicodeDecodeError):
        line += len((error.object[: error.start].decode(encoding, "ignore") + ".").split("\n")) - 1
    return KgrecError(
        f"{file.name}, line {line}: the bytes are not {encoding}. Set this source's `encoding`, such as "
        '"latin-1" (older MovieLens, Book-Crossing), "cp1252" (Excel) or "utf-16" (Excel\'s Unicode text).'
    )
