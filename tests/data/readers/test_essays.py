import gzip

import docx
import pytest

from altrans.errors import AltransError


def test_essay_directory_is_uncorrected_and_grouped_by_file(write_file, read_source, tmp_path):
    write_file("ann.txt", "I likes\r\ndogs. They is kind.")
    write_file("bo.md", "# Cats\n\n- Cats are **very** [clean](http://a.example).\n\n```\ncode here\n```\n")
    write_file("README.md", "These are essays.")
    write_file("licence.txt", "Free to use.")
    records = read_source(tmp_path)
    assert [record.draft for record in records] == ["I likes dogs.", "They is kind.", "Cats are very clean."]
    assert records[0].group == records[1].group != records[2].group
    assert not any(record.has_answer for record in records)


def test_markdown_markup_is_removed(write_file, read_texts):
    text = (
        "---\ntitle: Pets\n---\nPets\n====\n\n\tI _really_ like\n***cats*** &amp; `ls`.<!-- note -->\n\n"
        "A | B\n--|--\nx | y\n\n![a cat](cat.png)\n\n> They is [kind][1].\n\n[1]: http://a.example\n"
    )
    assert read_texts(write_file("a.md", text)) == [("I really like cats & `ls`.",), ("They is kind.",)]


def test_nested_markdown_is_read_whole_or_rejected(write_file, read_texts):
    def write_list(depth):
        return write_file("a.md", "".join(f"{'  ' * n}- Item.\n" for n in range(depth)) + "\nWe was late.\n")

    assert read_texts(write_list(12)) == [("Item.",)] * 12 + [("We was late.",)]
    with pytest.raises(AltransError, match=r"a\.md:\d+: Markdown nesting exceeds 100 levels"):
        read_texts(write_list(60))


def test_docx_paragraphs_are_read(write_file, read_texts, tmp_path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Class 4B"
    document.add_paragraph("My pets")
    document.add_paragraph("I likes dogs. They is kind.")
    document.save(tmp_path / "ann.docx")
    assert read_texts(tmp_path) == [("My pets",), ("I likes dogs.",), ("They is kind.",)]
    with pytest.raises(AltransError, match=r"bo\.docx: it is damaged"):
        read_texts(write_file("bo.docx", "not a zip archive"))


def test_tab_indented_essay_is_not_a_table(write_file, read_texts):
    path = write_file("a.txt", "\tI likes dogs.\n\tThey is kind.\n")
    assert read_texts(path) == [("I likes dogs.",), ("They is kind.",)]


def test_tokenized_text_is_detokenized_but_spacing_errors_are_kept(write_file, read_texts):
    assert read_texts(write_file("a.txt", "Well , he do n't go .\n")) == [("Well, he don't go.",)]
    path = write_file("b.txt", "Well , he go .\n")
    assert read_texts(path) == [("Well , he go .",)]
    assert read_texts(f"{path},kind=clean") == [("Well, he go.",)]


def test_line_breaks_end_sentences_in_a_line_delimited_collection(write_file, read_texts):
    lines = ['She said, "Go home.', "A title", *(f"It is line {n}." for n in range(100)), 'Now go."']
    assert read_texts(write_file("a.txt", "\n".join(lines))) == [(line,) for line in lines]


def test_compressed_text_is_decompressed(write_file, read_texts):
    content = gzip.compress(b"Owls hunt. Mice hide.")
    assert read_texts(write_file("a.txt.gz", content)) == [("Owls hunt.",), ("Mice hide.",)]
    with pytest.raises(AltransError, match=r"a\.txt\.gz: Compressed file ended"):
        read_texts(write_file("a.txt.gz", content[:-12]))


def test_wikitext_is_detokenized_without_headings(write_file, read_source):
    text = (
        " = Owl = \n\n = = Diet = = \n\n Well @-@ fed owls weigh 1 @.@ 5 kg ( at most ) . A <unk> flew . \n"
    )
    [record] = read_source(write_file("wiki.train.tokens", text))
    assert record.draft == "Well-fed owls weigh 1.5 kg (at most)."
    assert record.clean
    assert record.group == "Owl"


@pytest.mark.parametrize(
    ("draft", "correction", "count", "message"),
    [
        ("it run ", "it runs ", 6000, "characters in a corrected sentence, but the limit is 10,000"),
        ("it run ", "we walk ", 600, "deleted words in a sentence, but the limit is 1,000"),
        ("it run ", "IT RUN ", 600, "deleted words in a sentence, but the limit is 1,000"),
        ("It run. ", "It runs. ", 17_000, "words in a corrected text, but the limit is 50,000"),
    ],
)
def test_pair_too_large_to_align_is_rejected(write_file, read_source, draft, correction, count, message):
    path = write_file("a.csv", f"draft,correction\n{draft * count},{correction * count}\n")
    with pytest.raises(AltransError, match=rf"a\.csv:2: .*{message}"):
        read_source(f"{path},correction=correction")


def test_large_fields_are_not_copied_to_thousands_of_sentences(write_file, read_source):
    with pytest.raises(AltransError, match=r"a\.jsonl:1: has .* characters of other columns"):
        read_source(write_file("a.jsonl", {"text": "He go. " * 1000, "html": "x" * 300_000}))
