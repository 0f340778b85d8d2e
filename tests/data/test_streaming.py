"""A corpus is read as a stream and stored on disk."""

import hashlib
import json
import os
import pickle
import tracemalloc

import pytest

from altrans.agents.phase import TrainingProgress
from altrans.agents.sampler import WeightedSampler
from altrans.data.corruption.generator import ErrorMaker
from altrans.data.readers.text_io import read_json_values
from altrans.errors import AltransError

LINE_FORMATS = {
    "jsonl": lambda n, text: json.dumps({"draft": text, "correction": text}) + "\n",
    "json": lambda n, text: (
        ("," if n else "[") + json.dumps({"text": text, "edits": []}, indent=1) + "\n]" * (n == 1499)
    ),
    "tsv": lambda n, text: f"{text}\t{text}\n" if n else "draft\tcorrection\n",
    "m2": lambda n, text: f"S {text}\n\n",
    "txt": lambda n, text: f"{text}\n\n",
    "raw": lambda n, text: f"{text}\n",
}


def make_table(row_count, start=0):
    return "text\n" + "".join(
        f"This is sentence {n % 90} of many more.\n" for n in range(start, start + row_count)
    )


def set_buffer_sizes(monkeypatch, block_size, max_buffer_size):
    monkeypatch.setattr("altrans.data.readers.text_io.BLOCK_SIZE", block_size)
    monkeypatch.setattr("altrans.data.readers.essays._MAX_BUFFER_SIZE", max_buffer_size)


def test_split_fingerprint_and_order_match_the_first_release(write_file, load_sources):
    """Stored runs contain only a fingerprint and a position, so these must never change."""
    m2 = "".join(f"S He go {n} .\nA 1 2|||R:VERB|||goes|||REQUIRED|||-NONE-|||0\n\n" for n in range(1100))
    corpus = load_sources(
        f"{write_file('a.csv', make_table(70))},weight=2.5",
        f"{write_file('b.m2', m2)},weight=0.9",
        write_file("c.csv", make_table(40, 60)),
    )
    sampler = WeightedSampler(corpus.sources, ErrorMaker(), seed=7)
    batches = sampler.iter_batches(2, TrainingProgress(), lambda pool, _: [pool[:9], pool[9:]])
    order = repr([(r.before, r.draft, r.after, r.group) for batch, _ in batches for r in batch])
    assert corpus.fingerprint == "f22ec408711cf52e"
    assert hashlib.sha256(order.encode()).hexdigest()[:16] == "7f7c4cdb9c0df6af"


@pytest.mark.slow
@pytest.mark.parametrize("suffix", LINE_FORMATS)
def test_peak_memory_is_a_fraction_of_the_file_size(write_file, load_sources, monkeypatch, suffix):
    set_buffer_sizes(monkeypatch, 20_000, 100_000)
    monkeypatch.setattr("altrans.data.splits._MIN_GROUP_COUNT", 1)  # Each buffers 50 records.
    lines = (LINE_FORMATS[suffix](n, f"It is {'o' * 3000} {n}.") for n in range(1500))
    path = write_file(f"big.{suffix}", "".join(lines))
    tracemalloc.start()
    try:
        corpus = load_sources(path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(corpus.records) + len(corpus.held_out) >= 1499
    assert peak_bytes < path.stat().st_size / 3


def test_block_boundaries_do_not_split_sentences(write_file, read_source, monkeypatch):
    text = "".join(f'He said "No. Go {n}."\nIt was\nlate.\n' + "\n" * (n % 3 == 0) for n in range(30))
    expected = read_source(path := write_file("a.txt", text))
    set_buffer_sizes(monkeypatch, 8, 200)
    assert read_source(path) == expected


def test_block_boundaries_do_not_split_json_values(write_file, monkeypatch):
    set_buffer_sizes(monkeypatch, 8, 200)
    values = [{"text": f"Line {n}.", "more": [n, None, "x\ny"]} for n in range(20)]
    path = write_file("a.json", json.dumps(values, indent=1))
    assert list(read_json_values(path)) == [(2 + 8 * n, value) for n, value in enumerate(values)]
    with pytest.raises(AltransError, match=r"b\.json:2: is not valid JSON: .* line 4"):
        list(read_json_values(write_file("b.json", '{"a": 1}\n{"a":\n 1,\n oops}\n{"a": 1}\n')))
    with pytest.raises(AltransError, match=r"c\.json:2: .* never closed"):
        list(read_json_values(write_file("c.json", '{"a": 1}\n{"a":\n')))


def test_store_file_is_deleted_with_its_corpus_or_once_orphaned(
    write_file, load_sources, tmp_path, monkeypatch
):
    monkeypatch.setenv("ALTRANS_CACHE", str(tmp_path))
    source = write_file("a.csv", make_table(40))
    corpus = load_sources(source)
    [store_path] = (tmp_path / "corpora").iterdir()
    for path in (store_path, write_file("corpora/orphaned", "")):
        os.utime(path, (0, 0))
    load_sources(source)
    assert list((tmp_path / "corpora").iterdir()) == [store_path]
    assert list(pickle.loads(pickle.dumps(corpus)).records) == list(corpus.records)
    del corpus
    assert not store_path.exists()
