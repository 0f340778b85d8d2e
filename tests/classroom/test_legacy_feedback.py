from dataclasses import replace

import pytest

from altrans.classroom.legacy_feedback import is_unreliable
from altrans.classroom.store import StoredFeedback
from altrans.text.edits import TextEdit, apply_edits

DRAFT = "However she have cat and go to to school"
EDITS = [
    TextEdit(7, 7, ",", alternatives=(";",)),
    TextEdit(12, 16, "has", alternatives=("had", "owns")),
    TextEdit(16, 16, " a", alternatives=(" the", " an")),
    TextEdit(25, 27, "goes", alternatives=("went", "")),
    TextEdit(30, 33, ""),
    TextEdit(40, 40, ".", alternatives=("!",)),
]


def create_row(verdict, suggestion, draft=DRAFT, offered=None, **fields):
    fields = {"writer": "a" * 32, "received": "2026-01-01T00:00:00Z"} | fields
    offered = offered or apply_edits(DRAFT, EDITS)
    return StoredFeedback(verdict=verdict, draft=draft, offered=offered, suggestion=suggestion, **fields)


@pytest.mark.parametrize(
    "applied_edits", [EDITS, EDITS[:-1]], ids=["last edit elsewhere", "last edit in the sentence"]
)
@pytest.mark.parametrize("edit", EDITS[:-1], ids=lambda edit: repr(edit.replacement))
def test_decision_applied_in_place_of_the_last_edit_is_detected(applied_edits, edit):
    assert is_unreliable(create_row("reject", apply_edits(DRAFT, applied_edits)))
    assert is_unreliable(create_row("accept", apply_edits(DRAFT, [*applied_edits, edit])))
    for alternative in edit.alternatives:
        suggestion = apply_edits(DRAFT, [*applied_edits, replace(edit, replacement=alternative)])
        assert is_unreliable(create_row("rewrite", suggestion)), suggestion


@pytest.mark.parametrize(
    "suggestion",
    ["He went home.", "He goes back home.", "He goes home daily.", "She goes home.", "He is at home."],
)
def test_writers_own_rewrite_is_kept(suggestion):
    assert not is_unreliable(create_row("rewrite", suggestion, "He go home.", "He goes home."))


def test_rows_from_other_clients_or_formats_are_kept():
    suggestion = apply_edits(DRAFT, EDITS[:2])
    assert is_unreliable(create_row("reject", suggestion))
    assert not is_unreliable(create_row("reject", suggestion, writer="Ana"))
    assert not is_unreliable(create_row("reject", suggestion, format_version=2))
