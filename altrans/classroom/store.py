"""The classroom directory and its SQLite feedback store, which threads and processes may share."""

import hashlib
import os
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field

from altrans.checker.server.feedback import Feedback, FeedbackStoreError

_MIGRATIONS = (
    """CREATE TABLE feedback (
        digest BLOB NOT NULL UNIQUE,
        received TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
        writer TEXT NOT NULL,
        verdict TEXT NOT NULL,
        draft TEXT NOT NULL,
        suggestion TEXT NOT NULL,
        offered TEXT,
        policy TEXT
    )""",
    "ALTER TABLE feedback ADD COLUMN format_version INTEGER NOT NULL DEFAULT 1",
)
"""Statement `n` upgrades the schema from version `n`. They run on the first write, never on a read."""

FORMAT_VERSION = len(_MIGRATIONS)

_INSERT = f"""
INSERT INTO feedback (digest, writer, verdict, draft, suggestion, offered, policy, format_version)
VALUES (:digest, :writer, :verdict, :draft, :suggestion, :offered, :policy, {FORMAT_VERSION}) ON CONFLICT DO NOTHING
"""
_NAME_PUNCTUATION = str.maketrans("‘’ʼ`‐–", "''''--")


class StoredFeedback(Feedback):
    received: str
    """An ISO 8601 timestamp in UTC."""

    format_version: int = Field(default=1, exclude=True)
    """The store's format when the row was added."""


def resolve_classroom_directory(path: Path | str | None) -> Path:
    """The directory is not created until something is stored in it."""
    return Path(os.path.realpath(Path(path or user_data_path("altrans") / "classroom").expanduser()))


def normalize_writer_name(name: str) -> str:
    """Ignore case, spacing, invisible characters, Unicode normalization, and apostrophe and hyphen variants."""
    folded = unicodedata.normalize("NFKC", name).casefold().translate(_NAME_PUNCTUATION)
    return " ".join("".join(c for c in folded if unicodedata.category(c) != "Cf").split())


class FeedbackStore:
    def __init__(self, classroom_directory: Path) -> None:
        self.path = classroom_directory / "feedback.sqlite"
        if self.path.exists():  # Report an unreadable store now, not at the first request.
            with self._open_transaction(is_write=False):
                pass

    def check_writable(self) -> None:
        """Raise unless the store and its journal can be written. Nothing is created."""
        directory = next(parent for parent in self.path.parents if os.path.lexists(parent))
        if not directory.is_dir():
            reason = f"{directory} is not a directory"
        elif not os.access(directory, os.W_OK | os.X_OK):
            reason = f"{directory} is read-only"
        elif self.path.exists() and not os.access(self.path, os.W_OK):
            reason = f"{self.path} is read-only"
        else:
            return
        raise FeedbackStoreError(
            f"cannot write to the classroom directory {self.path.parent}: {reason}; choose another with --classroom"
        )

    def add_feedback(self, feedback: Sequence[Feedback]) -> int:
        """Insert atomically and durably, and return the number of rows that were new."""
        rows = [item.model_dump() | {"digest": _compute_digest(item)} for item in feedback]
        with self._open_transaction(is_write=True) as database:
            return database.executemany(_INSERT, rows).rowcount

    def read_feedback(self, writer: str | None = None) -> list[StoredFeedback]:
        """All rows in insertion order, or those whose normalized writer name matches `writer`."""
        if not self.path.exists():
            return []
        with self._open_transaction(is_write=False) as database:
            is_empty = not self._read_format_version(database)
            rows = [] if is_empty else database.execute("SELECT * FROM feedback ORDER BY rowid").fetchall()
        name = None if writer is None else normalize_writer_name(writer)
        return [
            StoredFeedback(**{column: value for column, value in dict(row).items() if column != "digest"})
            for row in rows
            if name is None or normalize_writer_name(row["writer"]) == name
        ]

    def withdraw_feedback(self, feedback: Sequence[Feedback]) -> int:
        """Erase the rows that equal an item of `feedback` in every field."""
        return self._erase_rows("digest = ?", [_compute_digest(item) for item in feedback])

    def delete_feedback(self, writer: str) -> int:
        """Erase the rows whose normalized writer name matches `writer`."""
        return self._erase_rows("normalize_writer_name(writer) = ?", [normalize_writer_name(writer)])

    def _erase_rows(self, condition: str, values: Sequence[str | bytes]) -> int:
        if not self.path.exists():
            return 0
        with self._open_transaction(is_write=True) as database:
            database.create_function("normalize_writer_name", 1, normalize_writer_name)
            row_count = database.executemany(f"DELETE FROM feedback WHERE {condition}", zip(values)).rowcount
            if row_count:  # Page rebalancing can leave copies of a row that secure_delete misses.
                database.commit()
                database.execute("VACUUM")
        return row_count

    @contextmanager
    def _open_transaction(self, *, is_write: bool) -> Iterator[sqlite3.Connection]:
        """Uses a rollback journal: a write-ahead log retains deleted text, and fails on network file systems."""
        try:
            if (
                not self.path.exists()
            ):  # Closing any descriptor of the file would release this process's locks.
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.path.touch(mode=0o600)
            with closing(sqlite3.connect(self.path, timeout=30, isolation_level=None)) as database, database:
                database.row_factory = sqlite3.Row
                database.executescript(
                    "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON"
                )
                database.execute("BEGIN IMMEDIATE" if is_write else "BEGIN")
                if (version := self._read_format_version(database)) < FORMAT_VERSION and is_write:
                    for statement in (*_MIGRATIONS[version:], f"PRAGMA user_version = {FORMAT_VERSION}"):
                        database.execute(statement)
                yield database
        except (sqlite3.Error, OSError) as error:
            raise FeedbackStoreError(f"cannot use {self.path}: {error}") from error

    @staticmethod
    def _read_format_version(database: sqlite3.Connection) -> int:
        [version] = database.execute("PRAGMA user_version").fetchone()
        if not 0 <= version <= FORMAT_VERSION:
            raise sqlite3.DatabaseError(
                f"it has format {version}; this altrans reads formats 1 to {FORMAT_VERSION}"
            )
        return int(version)


def _compute_digest(feedback: Feedback) -> bytes:
    return hashlib.sha256(feedback.model_dump_json(include=set(Feedback.model_fields)).encode()).digest()
