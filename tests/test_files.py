import os
import stat

import pytest

from altrans.errors import AltransError
from altrans.files import check_output_path, decode_text, write_atomically, write_output

requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")


def write_text(path, text, **options):
    with write_output(path, **options) as temporary_path:
        temporary_path.write_text(text)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def existing(tmp_path):
    path = tmp_path / "existing.txt"
    path.write_text("old")
    return path


def test_decoding_keeps_line_endings_and_optionally_the_bom():
    content = "\ufeffcafé\r\n".encode()
    assert decode_text(content, "a.txt") == "café\r\n"
    assert decode_text(content, "a.txt", keep_bom=True) == "\ufeffcafé\r\n"


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (b"a\r\nb\n\xe9", 3),
        (b"\xef\xbb\xbfa\r\xe9", 2),
        ("a".encode("utf-16"), 1),
        ("a".encode("utf-16-le"), 1),
    ],
)
def test_other_encodings_are_refused_with_file_and_line(content, line):
    with pytest.raises(AltransError, match=rf"a\.txt:{line + 10}: is not UTF-8"):
        decode_text(content, "a.txt", first_line=11)


def test_failed_atomic_write_leaves_the_original(existing):
    with pytest.raises(UnicodeEncodeError), write_atomically(existing) as temporary_path:
        temporary_path.write_text("café", "ascii")
    assert existing.read_text() == "old"
    assert list(existing.parent.iterdir()) == [existing]


def test_existing_file_is_replaced_only_with_overwrite(existing):
    with pytest.raises(AltransError, match="already exists"):
        write_text(existing, "new")
    assert existing.read_text() == "old"
    write_text(existing, "new", overwrite=True)
    assert existing.read_text() == "new"


@pytest.mark.parametrize("is_directory", [False, True])
def test_path_created_during_the_write_is_kept(tmp_path, is_directory):
    destination = tmp_path / "output"
    other_file = destination / "notes.txt" if is_directory else destination

    def write_concurrently():
        with write_output(destination, is_directory=is_directory) as temporary_path:
            temporary_path.mkdir() if is_directory else temporary_path.touch()
            other_file.parent.mkdir(exist_ok=True)
            other_file.write_text("other")

    with pytest.raises(AltransError, match="already exists"):
        write_concurrently()
    assert other_file.read_text() == "other"


def test_empty_directory_is_filled(tmp_path):
    with write_output(tmp_path, is_directory=True) as temporary_path:
        temporary_path.mkdir()
        (temporary_path / "a").touch()
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_path_below_a_file_is_refused(existing):
    with pytest.raises(AltransError, match=r"existing\.txt is not a writable directory"):
        check_output_path(existing / "a" / "b.txt")


def test_longest_file_name_can_be_written(tmp_path):
    write_text(path := tmp_path / ("é" * 127), "new")
    assert path.read_text() == "new"


@requires_root
def test_replacement_keeps_owner_and_mode_and_updates_mtime(existing):
    os.chown(existing, 1234, 4321)
    existing.chmod(0o640)
    os.utime(existing, (1, 1))
    write_text(existing, "new", overwrite=True)
    assert existing.stat().st_uid == 1234
    assert existing.stat().st_gid == 4321
    assert get_mode(existing) == 0o640
    assert existing.stat().st_mtime > 1


def test_hard_linked_file_is_refused(existing):
    existing.with_name("link.txt").hardlink_to(existing)
    with pytest.raises(AltransError, match="2 hard links"):
        write_text(existing, "new", overwrite=True)
    assert existing.read_text() == "old"


def test_read_only_file_is_refused_even_for_root(existing):
    existing.chmod(0o444)
    with pytest.raises(AltransError, match="read-only"):
        write_text(existing, "new", overwrite=True)


def test_deleted_file_is_not_recreated(tmp_path):
    with pytest.raises(AltransError, match="changed after it was read"):
        write_text(tmp_path / "a", "new", overwrite=True, expected_content=b"old")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("directory_mode", "file_mode", "expected"),
    [(0o755, 0o644, 0o644), (0o755, 0o640, 0o640), (0o755, 0o400, 0o600), (0o700, 0o644, 0o600)],
)
def test_output_is_no_more_readable_than_its_source(tmp_path, directory_mode, file_mode, expected):
    source = tmp_path / "class" / "essay.txt"
    source.parent.mkdir()
    source.touch()
    source.chmod(file_mode)
    source.parent.chmod(directory_mode)
    with write_output(tmp_path / "output", sources=[source]) as temporary_path:
        temporary_path.touch()
        temporary_path.chmod(0o644)
    assert get_mode(tmp_path / "output") == expected


@requires_root
def test_output_is_not_opened_to_another_group(existing, tmp_path):
    os.chown(existing, -1, 4321)
    existing.chmod(0o640)
    write_text(tmp_path / "output", "new", sources=[existing])
    assert get_mode(tmp_path / "output") == 0o600
