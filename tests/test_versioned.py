from typing import Literal

import pytest

from altrans.errors import AltransError
from altrans.settings import Settings
from altrans.versioned import read_versioned_json, read_versioned_model


class StoredCount(Settings):
    format: Literal[1, 2] = 2
    count: int


def test_supported_version_is_read(tmp_path):
    path = tmp_path / "stored.json"
    path.write_text('{"format": 1, "count": 3}')
    assert read_versioned_model(StoredCount, path) == StoredCount(format=1, count=3)
    assert read_versioned_json(path, [1]) == {"format": 1, "count": 3}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format": 3, "new_key": 0}', " has format 3; this altrans reads 1 and 2"),
        (b'{"format": 2}', ": count: is required"),
        (b'{"format": 2, "co', " is damaged"),
        (b"[]", " is damaged: expected a JSON object, got list"),
        (b"\xff\x00\x80", " is damaged"),
    ],
)
def test_invalid_file_is_named_in_the_error(tmp_path, content, message):
    (tmp_path / "stored.json").write_bytes(content)
    with pytest.raises(AltransError, match=rf"stored\.json{message}"):
        read_versioned_model(StoredCount, tmp_path / "stored.json")
