import json

import pytest
from PIL import Image

from altrans.data.corpus import load_corpus, read_records
from altrans.data.sources import parse_source


@pytest.fixture(autouse=True)
def _isolate_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ALTRANS_CACHE", str(tmp_path_factory.getbasetemp() / "data-cache"))


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes verbatim, an image for None, and any other value as JSON."""

    def write_content(name, content=None):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", (4, 4), "red").save(path)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return path

    return write_content


@pytest.fixture
def read_source():
    return lambda source, split="train": read_records(parse_source(str(source)), split)


@pytest.fixture
def read_texts(read_source):
    """Read a source as tuples of a draft and its corrections."""
    return lambda *arguments: [(record.draft, *record.corrections) for record in read_source(*arguments)]


@pytest.fixture
def load_sources():
    def load_paths(*sources, valid=(), **options):
        sources, valid = ([parse_source(str(path)) for path in paths] for paths in (sources, valid))
        return load_corpus(sources, valid, **options)

    return load_paths
