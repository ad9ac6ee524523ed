"""Where bytes come from and go to: standard input as a file, and output that is whole or absent."""

import atexit
import errno
import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any, BinaryIO

from ageest_cli.errors import UsageError, UserError

STANDARD_STREAM = Path("-")

# With the line separators, and the marks that reverse the direction of text.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a file name can't drive the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def utf8_path(path: Path | str) -> str:
    """`path` as Parquet and polars can hold it."""
    text = str(path)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UserError(f"{text!a} has a name that is not UTF-8; rename it.") from error
    return text


_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@cache
def scratch_folder() -> Path:
    """A temporary folder that lasts as long as the process."""
    folder = tempfile.mkdtemp(prefix="ageest-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@contextmanager
def scratch_file(mode: str = "wb", encoding: str | None = None) -> Iterator[IO[Any]]:
    """A new file in the scratch folder, which stays there once it is written."""
    with (
        naming_write_errors(scratch_folder().parent),
        tempfile.NamedTemporaryFile(
            mode, encoding=encoding, dir=scratch_folder(), delete=False
        ) as file,
    ):
        yield file


def input_name(source: Path) -> str:
    """What a message calls this input."""
    return "standard input" if source == STANDARD_STREAM else str(source)


@cache
def seekable_input(source: Path) -> Path:
    """`source` as a regular file. A pipe is copied to disk once, since it can't be read twice."""
    if source == STANDARD_STREAM:
        if sys.stdin.isatty():
            raise UsageError("No input was given; name a file or pipe one in.")
        return _spool(sys.stdin.buffer, source)
    if source.is_fifo():
        with source.open("rb") as pipe:
            return _spool(pipe, source)
    if source.is_dir():
        raise UserError(f"{source} is a folder; name a file instead.")
    if not source.exists():
        raise UserError(f"{source} does not exist; check the path.")
    return source


def _spool(pipe: BinaryIO, source: Path) -> Path:
    with scratch_file() as copy:
        shutil.copyfileobj(pipe, copy)
        if not copy.tell():
            raise UserError(
                f"Nothing came in on {input_name(source)}: the step before produced nothing; "
                "see its messages."
            )
    return Path(copy.name)


def check_one_standard_input(inputs: Iterable[Path | None]) -> None:
    if list(inputs).count(STANDARD_STREAM) > 1:
        raise UsageError("Standard input can be read only once; name a file for the other.")


def is_regular_output(output: Path) -> bool:
    """Whether `output` is, or will be, a file beside which unfinished work can be kept."""
    return output != STANDARD_STREAM and (output.is_file() or not output.exists())


def check_output(output: Path | None, inputs: Iterable[Path] = (), *, binary: bool = True) -> None:
    """Refuse, before any work is done, an output that can't be written or would lose data."""
    if output is None or output == STANDARD_STREAM:
        if binary and sys.stdout.isatty():
            raise UsageError("The output is binary; redirect it with > FILE, or pass -o FILE.")
    elif output.is_dir():
        raise UsageError(f"{output} is a folder; name a file as the output.")
    elif not output.parent.is_dir():
        raise UserError(f"{output} can't be written: create the folder {output.parent} first.")
    elif output.exists() and any(path.exists() and path.samefile(output) for path in inputs):
        raise UsageError(f"{output} is also an input; write the output to another file.")
    elif binary and output.suffix.lower() in (".csv", ".tsv", ".json", ".jsonl", ".txt"):
        raise UsageError(f"The output is binary, and {output} is a name for text; give another.")
    elif not os.access(output if output.exists() else output.parent, os.W_OK):
        raise UserError(f"{output} can't be written: permission is denied; name another place.")


@contextmanager
def naming_write_errors(place: Path | str) -> Iterator[None]:
    """A failed write doesn't say which file it was for."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise UserError(
            f"Writing to {place} failed ({error.strerror}); make room there and try again."
        ) from error


@contextmanager
def open_output(output: Path | None) -> Iterator[BinaryIO]:
    """Standard output, or a file that replaces `output` only once it is complete."""
    if output is None or output == STANDARD_STREAM:
        sys.stdout.flush()
        try:
            with naming_write_errors("standard output"):
                yield sys.stdout.buffer
                sys.stdout.buffer.flush()
        except UserError as error:
            if isinstance(error.__cause__, OSError) and error.__cause__.errno in _NO_ROOM:
                # Or Python would try the buffered rest again at exit, and complain.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise
    elif output.exists() and not output.is_file():  # /dev/null and pipes must not be replaced
        with naming_write_errors(output), output.open("wb") as device:
            yield device
    else:
        with naming_write_errors(output), _replacing(output.resolve()) as file:
            yield file


def print_to(output: Path | None, text: str) -> None:
    """`text` and a line end, as the whole of `output`."""
    with open_output(output) as file:
        file.write(f"{text}\n".encode(errors="backslashreplace"))


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    partial = target.with_name(f".{target.name[:48]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
