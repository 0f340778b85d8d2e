import io
import tarfile

import pytest

from altrans.errors import AltransError


def pack_tar(members, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def test_openwebtext_is_clean_whether_archived_or_not(write_file, read_source):
    name, text = f"0000001-{'a' * 32}.txt", b"Owls hunt. Mice hide."
    archive = pack_tar({"openwebtext/urlsf_subset00-1_data.xz": pack_tar({name: text}, "w:xz")})
    for path in (write_file("urlsf_subset00.tar", archive), write_file(name, text)):
        records = read_source(path)
        assert [record.draft for record in records] == ["Owls hunt.", "Mice hide."]
        assert all(record.clean for record in records)


@pytest.mark.parametrize(("name", "mode"), [("essays.tar", "w"), ("essays.tar.gz", "w:gz")])
def test_archived_essays_are_uncorrected(write_file, read_source, name, mode):
    members = {"a/ann.v1.txt": b"I likes dogs.", "a/ann.v2.txt": b"I like dog.", "a/README.txt": b"Essays."}
    records = read_source(write_file(name, pack_tar(members, mode)))
    assert [record.draft for record in records] == ["I likes dogs.", "I like dog."]
    assert not any(record.clean for record in records)


@pytest.mark.parametrize(
    "members",
    [
        {
            "1.jpg": b"1",
            "1.json": b'{"caption": "Other."}',
            "1.txt": b"One.",
            "2.jpg": b"2",
            "2.txt": b"Two.",
        },
        {"1.photo.jpg": b"1", "1.caption.txt": b"One.", "2.photo.png": b"2", "2.caption.txt": b"Two."},
        {"a.1.jpg": b"1", "a.1.txt": b"One.", "a.2.jpg": b"2", "a.2.txt": b"Two."},
        {"1.txt": b"One.", "2.txt": b"Two.", "2.jpg": b"2", "1.jpg": b"1"},
        {
            "1.mask.png": b"0",
            "1.jpg": b"1",
            "1.en.txt": b"One.",
            "1.url.txt": b"x",
            "2.jpg": b"2",
            "2.caption": b"Two.",
        },
        {"1.jpg": b"1", "1.json": b'{"caption": "One."}', "2.jpg": b"2", "2.json": b'{"captions": ["Two."]}'},
        {"images/1.jpg": b"1", "images/2.jpg": b"2", "captions/1.txt": b"One.", "captions/2.txt": b"Two."},
    ],
)
def test_webdataset_captions_are_paired_with_their_images(write_file, read_source, members):
    records = read_source(write_file("shard.tar", pack_tar(members)))
    assert {record.draft: record.picture.read_bytes() for record in records} == {"One.": b"1", "Two.": b"2"}
    assert all(record.clean for record in records)


def nest_archives(depth):
    return pack_tar({"inner.tar": nest_archives(depth - 1)} if depth else {"a.txt": b"Hello."})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"not an archive", "cannot read the archive"),
        (pack_tar({"1.left.jpg": b"1", "1.right.jpg": b"2", "1.caption.txt": b"One."}), "which of 2 images"),
        (pack_tar({"m2/train.m2": b"S Hello .", "notes.txt": b"Hello."}), "extract the archive"),
        (nest_archives(3), "nesting exceeds 3 levels"),
    ],
    ids=["corrupt", "ambiguous", "m2", "nested"],
)
def test_unreadable_archive_is_rejected(write_file, read_source, content, message):
    with pytest.raises(AltransError, match=message):
        read_source(write_file("a.tar", content))
