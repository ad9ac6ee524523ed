"""The rows that a run has finished, kept beside its output so that `--resume` can skip them."""

import glob
import json
import os
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from ageest_cli.errors import UsageError, UserError
from ageest_cli.inference.rows import Row, Work
from ageest_cli.schema import Status

_COMMIT_SECONDS = 1.0
_TABLES = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS settings (text);
    CREATE TABLE IF NOT EXISTS finished (path, labelled, face, columns, crop);
    CREATE UNIQUE INDEX IF NOT EXISTS by_face ON finished (path, labelled, face);
"""


class Journal:
    def __init__(self, database: sqlite3.Connection, resume: bool) -> None:
        self._database, self._resume = database, resume
        self.skipped = 0

    def adopt(self, row: Row, columns: Sequence[str]) -> None:
        """Count a row of an earlier output as finished."""
        is_range = row.get("age_min") is not None and row.get("age_max") is not None
        task = {"path": row["path"], "labelled": is_range or row.get("age") is not None}
        self._record(task, [{name: row[name] for name in ("path", *columns)}])

    def run(self, work: Work, tasks: Iterable[Row]) -> Iterator[list[Row]]:
        """`work`, which gets an empty task in place of each finished one."""
        waiting: deque[tuple[Row, list[Row]]] = deque()

        def unfinished() -> Iterator[Row]:
            for task in tasks:
                finished = self._finished(task) if self._resume else []
                waiting.append((task, finished))
                yield {} if finished else task

        committed = time.monotonic()
        for rows in work(unfinished()):
            task, finished = waiting.popleft()
            self.skipped += bool(finished)
            self._record(task, rows)
            if time.monotonic() - committed > _COMMIT_SECONDS:
                self._database.commit()
                committed = time.monotonic()
            yield finished or rows

    def _finished(self, task: Row) -> list[Row]:
        found = self._database.execute(
            "SELECT columns, crop FROM finished WHERE path = ? AND labelled = ? ORDER BY face",
            _key(task),
        )
        rows = [json.loads(columns) | {"crop": crop} for columns, crop in found]
        if not task.get("box") and not task.get("crop"):
            return rows
        # The task is one face of its photo, and only a row with the same box is that face.
        return [row for row in rows if row.get("box") == task["box"]][:1]

    def _record(self, task: Row, rows: list[Row]) -> None:
        for row in rows:
            if row["status"] != Status.UNREADABLE and task["path"] not in (None, "-"):
                columns = json.dumps(row | {"crop": None})
                self._database.execute(
                    "INSERT OR IGNORE INTO finished VALUES (?, ?, ?, ?, ?)",
                    (*_key(task), row.get("face") or 0, columns, row.get("crop")),
                )


def _key(task: Row) -> tuple[bytes, bool]:
    return os.fsencode(task["path"] or ""), bool(task.get("labelled"))


@contextmanager
def open_journal(
    output: Path, settings: str, resume: bool, adopt: Callable[[Journal], None]
) -> Iterator[Journal]:
    """The journal of the run that writes `output`. It is removed once that run has ended well.

    `adopt` enters the rows of an existing output. Only a run that begins by resuming wants them:
    one that began otherwise is replacing that output, however often it is then resumed.
    """
    path = output.with_name(f".{output.name}.resume")
    if not resume:
        path.unlink(missing_ok=True)
    elif path.exists():
        for left_behind in output.parent.glob(f".{glob.escape(output.name)}.*.partial"):
            left_behind.unlink()  # a killed run could not remove its half-written output
    worth_keeping = False
    try:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(_TABLES)
            begun_with = database.execute("SELECT text FROM settings").fetchone()
            worth_keeping, journal = bool(begun_with), Journal(database, resume)
            if not begun_with:
                database.execute("INSERT INTO settings VALUES (?)", [settings])
                if resume and output.exists():
                    adopt(journal)
                database.commit()
            elif begun_with != (settings,):
                raise UsageError(
                    f"The unfinished run for {output} had another model or other options; "
                    "repeat those, or leave out --resume to start again."
                )
            try:
                yield journal
                worth_keeping = False
            except BaseException:
                database.commit()
                worth_keeping = bool(database.execute("SELECT 1 FROM finished").fetchone())
                raise
    except sqlite3.Error as error:
        raise UserError(
            f"The progress of {output} can't be kept in {path} ({error}); "
            "check that the disk is writable and has room."
        ) from error
    finally:
        if not worth_keeping and path.exists():
            path.unlink()
