"""Properties that hold for any text, from the network to the server's response."""

import numpy as np
import pytest
import torch
from checker.fake_checker import FakeChecker
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import SENTENCE_PAIRS

import altrans
from altrans.agents.policy import Policy
from altrans.checker.documents import correct_document, read_document
from altrans.checker.runtime import OnnxNetwork
from altrans.checker.server.app import create_app
from altrans.checker.server.config import ServerConfig
from altrans.checker.server.policy_reloader import PolicyReloader
from altrans.classroom.report.routes import create_class_router
from altrans.classroom.store import FeedbackStore
from altrans.text.decoding import IterativeDecoder
from altrans.text.edits import apply_edits

pytestmark = pytest.mark.slow

SEPARATORS_AND_MARKUP = [
    " ",
    "\n",
    "\r\n",
    "\n\n",
    "\t",
    "\ufeff",
    "\u00a0",
    "🍎",
    "e\u0301",
    "**",
    "`",
    "- ",
    "# ",
    "“",
    "www.a.org",
]
ARBITRARY_TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
FRAGMENTS = (
    st.sampled_from([f"{draft} " for draft, _ in SENTENCE_PAIRS])
    | st.sampled_from(SEPARATORS_AND_MARKUP)
    | ARBITRARY_TEXT
)
TEXTS = st.lists(FRAGMENTS, max_size=10).map("".join)


@pytest.fixture(scope="module")
def checkers(trained_export):
    """Two instances, so that they share no prediction cache."""
    return altrans.load(trained_export), altrans.load(trained_export)


@given(TEXTS, st.sampled_from(["a.txt", "a.md"]))
def test_file_without_edits_is_unchanged(text, name):
    document = read_document(text.encode(), name)
    result = correct_document(FakeChecker({}), document)
    assert result.text == text
    assert document.revised(result.edits) == text.encode()


@given(TEXTS, st.sampled_from(["a.txt", "a.md"]))
def test_edits_are_sorted_disjoint_and_index_the_source(checkers, text, name):
    document = read_document(f"He go home.\n\n{text}".encode(), name)
    result = correct_document(checkers[0], document)
    bounds = [0, *(bound for edit in result.edits for bound in (edit.start, edit.end)), len(document.source)]
    assert bounds[1:3] == [3, 5]
    assert bounds == sorted(bounds)
    assert (
        document.revised(result.edits).decode() == apply_edits(document.source, result.edits) == result.text
    )


@given(st.lists(TEXTS, min_size=2, max_size=5))
def test_batched_and_single_results_agree(checkers, texts):
    batched, single = checkers[0].correct(texts), [checkers[1].correct([text])[0] for text in texts]
    assert [result.text for result in batched] == [result.text for result in single]


def test_policy_export_and_server_agree(trained_policy, trained_export, checkers, tmp_path):
    policy = Policy.from_directory(trained_policy, dtype=torch.float32)
    network = OnnxNetwork(trained_export, policy.manifest)
    decoders = (
        policy.create_decoder(),
        IterativeDecoder(policy.featurizer, policy.manifest.vocabulary, network.predict_batch),
    )
    reloader = PolicyReloader(lambda: trained_export, altrans.load)
    app = create_app(reloader, FeedbackStore(tmp_path), ServerConfig(), create_class_router)

    with TestClient(app, "http://localhost", client=("127.0.0.1", 1)) as client:

        @given(TEXTS)
        def check_agreement(text):
            trained, exported = (decoder.predict_texts([text], [None])[0] for decoder in decoders)
            assert np.abs(trained.error - exported.error).mean() < 0.02
            response = client.post("/api/correct", json={"text": text}).json()
            assert response["text"] == checkers[0].correct([text])[0].text

        check_agreement()
