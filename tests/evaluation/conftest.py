import os

import pytest

from altrans.errors import AltransError
from altrans.evaluation.errant_scorer import load_annotator

M2 = """\
S He go to school and do n't like e-mail .
A 1 2|||R:VERB:SVA|||goes|||REQUIRED|||-NONE-|||0
A 5 6|||R:VERB:SVA|||does|||REQUIRED|||-NONE-|||0

S It 's fine .
A -1 -1|||noop|||-NONE-|||REQUIRED|||-NONE-|||0

S She has cat .
A 2 2|||M:DET|||a|||REQUIRED|||-NONE-|||0

S We like it much .
A 3 4|||UNK|||much|||REQUIRED|||-NONE-|||0
"""
ESSAYS = """\
{"text": "He go to school and  don’t like e-mail.\\nIt’s fine.", "cefr": "A2.i", "edits": []}
{"text": "She has cat . We like it much.", "cefr": "B1.ii", "edits": []}
"""


@pytest.fixture(scope="session")
def spacy_model():
    try:
        load_annotator()
    except AltransError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture
def tiny_corpus(tmp_path):
    """Four sentences in the directory layout of Write & Improve."""
    files = {"m2/AB.dev.m2": M2, "m2/AB.train.m2": "S Never read .\n", "json/AB.dev.json": ESSAYS}
    for name, text in files.items():
        path = tmp_path / "corpus" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return tmp_path / "corpus"
