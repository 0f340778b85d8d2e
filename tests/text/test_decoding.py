import numpy as np
import pytest

from altrans.models.pretrained import load_backend_tokenizer
from altrans.text.actions import DELETE, ActionVocabulary
from altrans.text.decoding import IterativeDecoder, Prediction
from altrans.text.features import MAX_TOKENS, Featurizer, bucket_by_length
from altrans.text.tokenization import split_words


@pytest.fixture(scope="module")
def featurizer(encoder):
    return Featurizer(load_backend_tokenizer(encoder))


def create_repeat_deleter(featurizer, batches):
    """Deletes, with probability 0.8, the last word of a run of equal words."""

    def predict(batch):
        batches.append(batch)
        current, next_token = (
            batch.token_ids[batch.window_indices, at] for at in (batch.spans[:, 0], batch.spans[:, 1] + 1)
        )
        previous = batch.token_ids[batch.window_indices, batch.spans[:, 0] - 1]
        probability = (0.8 * ((current == previous) & (current != next_token))).astype(np.float32)
        return Prediction(probability, np.full((len(current), 1), DELETE), probability[:, None])

    return IterativeDecoder(featurizer, ActionVocabulary(), predict)


@pytest.mark.parametrize("text", ["", "One.", "the " * 96, "the " * 97, "zqxjkv " * 300, "x" * 5000])
def test_windows_cover_every_slot_once(featurizer, text):
    windows = featurizer.encode_windows(text)
    assert [slot for window in windows for slot in window.slots] == list(range(len(split_words(text)) + 1))
    assert all(len(w.token_ids) <= MAX_TOKENS and w.spans.max() < len(w.token_ids) - 1 for w in windows)


def test_only_changed_sentences_get_another_pass(featurizer):
    batches = []
    decoder = create_repeat_deleter(featurizer, batches)
    edited = decoder.correct_texts(["Go to to to it", "Fine as it is"], [None, None], threshold=0.5, passes=3)
    assert [revision.text for revision in edited] == ["Go to it", "Fine as it is"]
    assert [len(batch.token_ids) for batch in batches] == [2, 1, 1]


def test_the_threshold_and_the_pass_limit_hold_and_predictions_are_cached(featurizer):
    batches = []
    decoder = create_repeat_deleter(featurizer, batches)
    assert (
        decoder.correct_texts(["Go to to to it"], [None], threshold=0.9, passes=3)[0].text == "Go to to to it"
    )
    assert decoder.correct_texts(["Go to to to it"], [None], threshold=0.5, passes=1)[0].text == "Go to to it"
    assert len(batches) == 1


@pytest.mark.parametrize(("error", "expected"), [(0.99, "to"), (0.9, "to to")])
def test_a_certain_error_lowers_the_edit_threshold(featurizer, error, expected):
    is_error = np.array([0, 0, 1], np.float32)
    prediction = Prediction(error * is_error, np.full((3, 1), DELETE), 0.4 * is_error[:, None])
    decoder = IterativeDecoder(featurizer, ActionVocabulary(), lambda batch: prediction)
    assert decoder.correct_texts(["to to"], [None], threshold=0.6, passes=1)[0].text == expected


def test_an_error_at_the_end_of_a_very_long_sentence_is_reached(featurizer):
    start = "we walk and " * 150
    [edited] = create_repeat_deleter(featurizer, []).correct_texts(
        [start + "go to to it"], [None], threshold=0.5, passes=1
    )
    assert edited.text == start + "go to it"


def test_batches_group_similar_lengths_within_max_tokens():
    assert list(bucket_by_length([9, 2, 30, 3, 8], 18)) == [[1, 3], [4, 0], [2]]


def test_many_sentences_each_get_their_own_result(featurizer):
    drafts = [f"So {'we go ' * (n * 7 % 60)}to to {n}" for n in range(300)]
    edited = create_repeat_deleter(featurizer, []).correct_texts(
        drafts, [None] * 300, threshold=0.5, passes=1
    )
    assert [revision.text for revision in edited] == [draft.replace("to to", "to") for draft in drafts]
