import pyarrow as pa
import pyarrow.parquet
import pytest

from altrans.errors import AltransError

PAIRS = [("He go home.", "He goes home."), ("Yes, she like it.", "Yes, she likes it.")]
DRAFTS, CORRECTIONS = map(list, zip(*PAIRS, strict=True))
ROWS = [{"src": draft, "tgt": correction} for draft, correction in PAIRS]


def make_messages(draft, correction):
    return [
        {"role": "system", "content": "You are a proofreader."},
        {"role": "user", "content": [{"type": "text", "text": f"Fix the grammar: {draft}"}]},
        {"role": "assistant", "content": correction},
    ]


@pytest.mark.parametrize(
    "document",
    [
        {"version": 1, "data": ROWS},
        {"train": ROWS, "test": [{"src": "It rain.", "tgt": "It rains."}]},
        {"features": [{"name": "src"}], "rows": [{"row_idx": 0, "row": row} for row in ROWS]},
        [{"id": 1, "translation": row} for row in ROWS],
        {"src": DRAFTS, "tgt": CORRECTIONS},
        {"id": [1, 2], "src": DRAFTS, "tgt": CORRECTIONS},
        {"src": dict(enumerate(DRAFTS)), "tgt": dict(enumerate(CORRECTIONS))},
        {"columns": ["src", "tgt"], "index": [0, 1], "data": PAIRS},
        [{"messages": make_messages(*pair)} for pair in PAIRS],
        {"messages": make_messages(*PAIRS[0]) + make_messages(*PAIRS[1])},
        [{"prompt": make_messages(*pair)[:2], "completion": make_messages(*pair)[2:]} for pair in PAIRS],
        [{"conversations": [{"from": "human", "value": a}, {"from": "gpt", "value": b}]} for a, b in PAIRS],
    ],
)
def test_nested_layouts_are_flattened(write_file, read_texts, document):
    assert read_texts(write_file("a.json", document)) == PAIRS


def test_parquet_directory_is_read_by_split(read_texts, tmp_path):
    for split, rows in {"train": ROWS, "validation": ROWS[:1]}.items():
        pyarrow.parquet.write_table(pa.Table.from_pylist(rows), tmp_path / f"{split}-00000-of-00001.parquet")
    assert read_texts(tmp_path) == PAIRS
    assert read_texts(tmp_path, "valid") == PAIRS[:1]


@pytest.mark.parametrize("open_writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow_directory_is_read(write_file, read_texts, tmp_path, open_writer):
    write_file("dataset_dict.json", {"splits": ["train"]})
    path = write_file("train/state.json", {"_fingerprint": "0"}).with_name("data-00000-of-00001.arrow")
    table = pa.Table.from_pylist(ROWS)
    with open_writer(str(path), table.schema) as writer:
        writer.write_table(table)
    assert read_texts(tmp_path) == PAIRS


def test_embedded_images_are_cached(write_file, read_source, tmp_path):
    content = write_file("a.png").read_bytes()
    rows = [{"image": {"bytes": content, "path": "b.png"}, "caption": ["A red wall.", "Red paint."]}]
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    first, _ = read_source(tmp_path / "a.parquet")
    assert first.picture.read_bytes() == content
    assert first.fields["captions"] == ("Red paint.",)


@pytest.mark.parametrize("depth", [101, 1000, 200_000])
def test_deep_json_is_rejected_with_its_line(write_file, read_source, depth):
    path = write_file("a.jsonl", f'{{"text": "Hi."}}\n{{"text": "Hi.", "x": {"[" * depth}{"]" * depth}}}\n')
    with pytest.raises(AltransError, match=r"a\.jsonl:2: JSON nesting exceeds 100 levels"):
        read_source(path)
