import pytest

from altrans.cluster.runs.results import Results
from altrans.cluster.train.run_data import restore_held_out_records, sample_held_out
from altrans.data.corpus import load_corpus
from altrans.data.corruption.generator import ErrorMaker
from altrans.data.sources import Source


@pytest.fixture(scope="module")
def corpus(module_directory, pairs_file):
    """Its held-out data is 200 uncorrected sentences, then 5 corrected ones."""
    uncorrected, corrected = module_directory / "many.tsv", module_directory / "few.tsv"
    corrected.write_text("draft\tcorrection\n" + "".join(f"{n} cat.\t{n} cats.\n" for n in range(5)))
    uncorrected.write_text("draft\n" + "".join(f"We saw {n} cat.\n" for n in range(5, 205)))
    return load_corpus(
        [Source(path=str(pairs_file))], [Source(path=str(uncorrected)), Source(path=str(corrected))]
    )


def test_labeled_sentences_take_priority_in_sample(corpus):
    sample = sample_held_out(corpus.held_out, 8, ErrorMaker())
    assert [bool(record.corrections) for record in sample] == [False] * 3 + [True] * 5


def test_half_of_sample_is_reserved_for_unlabeled_sentences_if_metric_needs_no_labels(corpus):
    sample = sample_held_out(corpus.held_out, 6, ErrorMaker(), "preference")
    assert [bool(record.corrections) for record in sample] == [False] * 3 + [True] * 3
    assert restore_held_out_records(corpus, Results.from_records("", sample)) == sample


@pytest.mark.parametrize("size", [3, 8, 1000])
def test_sample_is_restored_from_results(corpus, size):
    sample = sample_held_out(corpus.held_out, size, ErrorMaker())
    assert restore_held_out_records(corpus, Results.from_records("", sample)) == sample


def test_sample_of_format_1_is_restored(corpus):
    """Format 1 sampled without regard to labels. These are the three sentences that it selected."""
    drafts = [f"We saw {n} cat." for n in (121, 134, 149)]
    results = Results(format=1, fingerprint="", drafts=drafts, corrections=[()] * 3, evaluations=[])
    records_by_draft = {record.draft: record for record in corpus.held_out}
    assert restore_held_out_records(corpus, results) == [records_by_draft[draft] for draft in drafts]
