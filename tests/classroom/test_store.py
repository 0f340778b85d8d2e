import csv
import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from altrans.checker.server.feedback import Feedback, FeedbackStoreError
from altrans.classroom.legacy_feedback import is_unreliable
from altrans.classroom.store import FORMAT_VERSION, FeedbackStore
from altrans.cli import app
from altrans.errors import AltransError

RELEASED_CLASSROOM = Path(__file__).parents[1] / "fixtures" / "released" / "classroom"
"""Format 1. That release's page wrote the first five rows, and corrupted three of them."""

RELEASED_ROWS = [
    ("accept", "He go home every day.", "He goes home every day.", "He goes home every day."),
    ("accept", "She have a cat.", "She has a cat.", "She hashas a cat."),
    ("reject", "She have a cat.", "She has a cat.", "She has a cat."),
    ("rewrite", "She have a cat.", "She has a cat.", "She hashad a cat."),
    ("rewrite", "She have a cat.", "She has a cat.", "She owns a cat."),
    ("teacher", "I drink café yesterday.", None, "I drank café yesterday."),
]


def create_rewrite(writer, draft):
    return Feedback(writer=writer, verdict="rewrite", draft=draft, suggestion="It rains.")


def run_feedback_command(classroom, *arguments):
    command = ["feedback", *map(str, arguments), "--classroom", str(classroom)]
    return CliRunner().invoke(app, command, catch_exceptions=False).output


def test_concurrent_writes_lose_nothing(tmp_path):
    store = FeedbackStore(tmp_path / "new")
    with ThreadPoolExecutor(8) as pool:
        row_counts = pool.map(
            lambda index: store.add_feedback([create_rewrite("Ana", f"Draft {index}.")]), range(24)
        )
        assert sum(row_counts) == 24
    assert len(store.read_feedback()) == 24
    assert store.path.stat().st_mode & 0o077 == 0


def test_released_store_opens_unchanged_and_migrates_on_the_first_write(tmp_path):
    store = FeedbackStore(shutil.copytree(RELEASED_CLASSROOM, tmp_path / "classroom"))
    rows = store.read_feedback()
    assert [(row.verdict, row.draft, row.offered, row.suggestion) for row in rows] == RELEASED_ROWS
    assert store.path.read_bytes() == (RELEASED_CLASSROOM / "feedback.sqlite").read_bytes()

    duplicate = Feedback(**rows[0].model_dump(exclude={"received"}))
    new_rejection = duplicate.model_copy(update={"verdict": "reject"})
    assert store.add_feedback([duplicate, new_rejection]) == 1
    *migrated_rows, new_row = FeedbackStore(store.path.parent).read_feedback()
    assert migrated_rows == rows
    assert [is_unreliable(row) for row in migrated_rows] == [False, True, True, True, False, False]
    assert not is_unreliable(new_row)


@pytest.mark.parametrize("method", ["delete", "withdraw"])
def test_erased_text_is_gone_from_the_disk(tmp_path, method):
    store = FeedbackStore(tmp_path)
    texts = {"Zuleika": "My marmalade", "Bo": "His porridge"}
    rows = [
        create_rewrite(writer, f"{text} {n}. " * n) for n in range(1, 90) for writer, text in texts.items()
    ]
    store.add_feedback(rows)
    assert (
        store.delete_feedback("Zuleika") if method == "delete" else store.withdraw_feedback(rows[::2])
    ) == 89
    content = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert [word for word in (b"Zuleika", b"marmalade", b"porridge") if word in content] == [b"porridge"]
    assert len(store.read_feedback()) == 89


@pytest.mark.parametrize(
    ("name", "variants"),
    [
        ("Mia Chen", ["mia chen", "MIA  CHEN", " Mia\u00a0Chen ", "Mia\tChen\u200b", "Ｍｉａ Ｃｈｅｎ"]),
        ("Zoë O'Neil-Groß", ["Zoe\u0308 O'Neil-Groß", "ZOË O’NEIL–GROSS"]),
    ],
)
def test_export_and_delete_match_variants_of_a_name(tmp_path, name, variants):
    store, writers = FeedbackStore(tmp_path), [name, *variants]
    store.add_feedback([create_rewrite(writer, "It rain.") for writer in [*writers, "Bo"]])
    output = run_feedback_command(tmp_path, "export", tmp_path / "out.csv", "--writer", variants[0])
    assert f"Wrote {len(writers)} " in output
    assert run_feedback_command(tmp_path, "delete", name) == f"Erased {len(writers)} feedback rows.\n"
    assert [row.writer for row in store.read_feedback()] == ["Bo"]
    with pytest.raises(AltransError, match=f"no feedback from {name}$"):
        run_feedback_command(tmp_path, "delete", name)


def test_delete_lists_similar_names_and_keeps_their_rows(tmp_path):
    store = FeedbackStore(tmp_path)
    store.add_feedback(
        [create_rewrite(writer, "It rain.") for writer in ("Mia Chen", "Chen, Mia", "Mía Chen", "Bo")]
    )
    assert "similar names 'Chen, Mia', 'Mía Chen'." in run_feedback_command(tmp_path, "delete", "Mia Chen")
    assert len(store.read_feedback()) == 3


def test_newer_or_corrupted_store_is_rejected_and_unchanged(tmp_path):
    path = FeedbackStore(tmp_path).path
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(FeedbackStoreError, match=f"has format {FORMAT_VERSION + 1}"):
        FeedbackStore(tmp_path)
    path.write_text("my notes")
    with pytest.raises(FeedbackStoreError, match="not a database"):
        FeedbackStore(tmp_path)
    assert path.read_text() == "my notes"


def test_csv_export_escapes_formulas_and_jsonl_is_exact(tmp_path):
    drafts = ["=1+1", " @SUM(A1)", "\t-2", 'She said "olá",\n=then left.']
    FeedbackStore(tmp_path).add_feedback(
        [*(create_rewrite("+Ana", draft) for draft in drafts), create_rewrite("Bo", "Hi.")]
    )
    for name in ("out.csv", "out.jsonl"):
        run_feedback_command(tmp_path, "export", tmp_path / name, "--writer", "+Ana")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        csv_rows = list(csv.DictReader(file))
    json_rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [row["draft"] for row in csv_rows] == ["'=1+1", "' @SUM(A1)", "'\t-2", drafts[3]]
    assert {row["writer"] for row in csv_rows} == {"'+Ana"}
    assert [row["draft"] for row in json_rows] == drafts
    columns = ["writer", "verdict", "draft", "suggestion", "offered", "policy", "received"]
    assert list(csv_rows[0]) == list(json_rows[0]) == columns
    assert (tmp_path / "out.csv").stat().st_mode & 0o077 == 0
    with pytest.raises(AltransError, match="already exists"):
        run_feedback_command(tmp_path, "export", tmp_path / "out.csv")


def test_teacher_corrections_are_stored_per_sentence_and_writer(tmp_path):
    path = tmp_path / "corrections.csv"
    path.write_text("Student,Draft,Correction\nAna Li,He go home. It rain.,He goes home. It rains.\n")
    assert "Stored 2" in run_feedback_command(tmp_path, "add", path)
    assert "Stored 0" in run_feedback_command(tmp_path, "add", path)
    assert [row.suggestion for row in FeedbackStore(tmp_path).read_feedback("Ana Li")] == [
        "He goes home.",
        "It rains.",
    ]
    path.write_text("Draft,Correction\nHe go home.,He goes home.\n")
    with pytest.raises(AltransError, match="pass --writer"):
        run_feedback_command(tmp_path, "add", path)


def test_excluded_files_of_a_directory_are_reported(tmp_path):
    (directory := tmp_path / "corrections").mkdir()
    for name in ("Unit 1.csv", "test.csv"):
        (directory / name).write_text("Name,Draft,Correction\nAna Li,He go home.,He goes home.\n")
    assert "excluded test.csv" in run_feedback_command(tmp_path, "add", directory)
    assert len(FeedbackStore(tmp_path).read_feedback("Ana Li")) == 1
