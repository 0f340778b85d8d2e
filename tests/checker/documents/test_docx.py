import io
import zipfile

import docx
import pytest
from checker.fake_checker import RULES, FakeChecker
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from altrans.checker.documents import correct_document, read_document
from altrans.errors import AltransError
from altrans.text.docx_package import read_docx_paragraphs


def serialize_document(document):
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def create_docx(*paragraphs):
    document = docx.Document()
    for index, xml in enumerate(paragraphs):
        document.element.body.insert(index, parse_xml(f"<w:p {nsdecls('w', 'm')}>{xml}</w:p>"))
    return serialize_document(document)


def format_run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def correct_docx(content, rules=RULES):
    document = read_document(content, "essay.docx")
    return document.revised(correct_document(FakeChecker(rules), document).edits)


def read_source(content, **options):
    return read_document(content, "essay.docx", **options).source


def query_xpath(content, path):
    return docx.Document(io.BytesIO(content)).element.xpath(path)


def get_accepted_text(content):
    return "".join(query_xpath(content, "//w:t/text()"))


def get_rejected_text(content):
    path = "(//w:t[not(ancestor::w:ins[@w:author='altrans'])] | //w:delText)/text()"
    return "".join(query_xpath(content, path))


def assert_unique_ids(content):
    ids = query_xpath(content, "//@w:id")
    assert sorted(ids) == sorted(set(ids))
    assert max(map(int, ids)) < 2**31


def test_edit_across_runs_keeps_their_formatting():
    runs = format_run("However we saw ") + format_run("t", "<w:b/>") + format_run("eh cat.", "<w:i/>")
    content = correct_docx(create_docx(runs))
    assert get_accepted_text(content) == "However, we saw the cat."
    assert get_rejected_text(content) == "However we saw teh cat."
    assert query_xpath(content, "//w:del/w:r[w:rPr/w:b]/w:delText/text()") == ["t"]
    assert query_xpath(content, "//w:del/w:r[w:rPr/w:i]/w:delText/text()") == ["eh"]
    assert query_xpath(content, "//w:ins/w:r[w:rPr/w:b]/w:t/text()") == ["the"]
    assert query_xpath(content, "//w:p/w:r[w:rPr/w:i]/w:t/text()") == [" cat."]


def test_run_with_tabs_keeps_its_order():
    content = correct_docx(create_docx("<w:r><w:t>He go</w:t><w:tab/><w:t>to teh sea.</w:t><w:br/></w:r>"))
    assert read_source(content) == "He goes\tto the sea.\n\n\n"


def test_lines_in_one_inserted_run_keep_their_order():
    lines = "".join(f"<w:t>Line {number} is teh end.</w:t><w:br/>" for number in range(3))
    content = correct_docx(create_docx(f'<w:ins w:id="1" w:author="A"><w:r>{lines}</w:r></w:ins>'))
    assert read_source(content) == "".join(f"Line {number} is the end.\n" for number in range(3)) + "\n\n"


def test_earlier_tracked_changes_are_kept():
    insertion = f'<w:ins w:id="1" w:author="A">{format_run("saw teh cat")}</w:ins>'
    deletion = '<w:del w:id="2" w:author="A"><w:r><w:delText> teh</w:delText></w:r></w:del>'
    content = correct_docx(create_docx(format_run("We ") + insertion + deletion + format_run(".")))
    assert get_accepted_text(content) == "We saw the cat."
    assert get_rejected_text(content) == "We saw teh cat teh."
    assert query_xpath(content, "//w:ins[@w:author='A']//w:t/text()") == ["saw ", " cat"]
    assert_unique_ids(content)
    assert correct_docx(content) == content


@pytest.mark.parametrize("change_id", [1, 2**31 - 1])
def test_tracked_formatting_is_kept_with_unique_ids(change_id):
    properties = f'<w:b/><w:rPrChange w:id="{change_id}" w:author="A"><w:rPr/></w:rPrChange>'
    content = correct_docx(create_docx(format_run("He go to teh sea.", properties)))
    assert get_accepted_text(content) == "He goes to the sea."
    assert query_xpath(content, "//w:r[not(w:rPr/w:rPrChange)]") == []
    assert_unique_ids(content)


@pytest.mark.parametrize("tag", ["del", "moveFrom"])
def test_deleted_paragraph_mark_joins_paragraphs(tag):
    first, second = (f'<w:pPr><w:rPr><w:{tag} w:id="{n}" w:author="A"/></w:rPr></w:pPr>' for n in (1, 2))
    original = create_docx(
        first + format_run("We saw t"),
        second + format_run("eh "),
        format_run("sea."),
        format_run("It was cold."),
    )
    assert read_docx_paragraphs(original) == ["We saw teh sea.", "It was cold."]
    content = correct_docx(original)
    assert read_source(content) == "We saw the sea.\n\nIt was cold.\n\n"
    assert get_rejected_text(content) == "We saw teh sea.It was cold."
    assert query_xpath(content, f"//w:pPr/w:rPr/w:{tag}/@w:id") == ["1", "2"]


def test_deleted_table_row_is_not_read():
    document = docx.Document()
    table = document.add_table(2, 1)
    table.cell(0, 0).text, table.cell(1, 0).text = "Deleted", "Kept"
    table.rows[0]._tr.get_or_add_trPr().append(parse_xml(f'<w:del {nsdecls("w")} w:id="1" w:author="A"/>'))
    assert read_source(serialize_document(document)) == "Kept\n\n"


def test_fields_code_and_equations_are_unchanged():
    begin, end = (f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "end"))
    field = begin + format_run("in teh book ") + end
    code = format_run("teh", '<w:rStyle w:val="HTMLCode"/>')
    math = "<m:oMath><m:r><m:t>teh</m:t></m:r></m:oMath>"
    content = correct_docx(create_docx(field + code + format_run(" is ") + math + format_run(" to teh end.")))
    assert get_accepted_text(content) == "in teh book teh is  to the end."


def test_no_proof_is_resolved_through_runs_and_styles():
    document = docx.Document()
    document.styles.add_style("Verse", WD_STYLE_TYPE.PARAGRAPH).font.no_proof = True
    document.styles.add_style("Song", WD_STYLE_TYPE.PARAGRAPH).base_style = document.styles["Verse"]
    document.styles.add_style("Dialect", WD_STYLE_TYPE.CHARACTER).font.no_proof = True
    document.add_paragraph("We saw teh sea. ").add_run("However he go.").font.no_proof = True
    document.add_paragraph().add_run("He go.", "Dialect")
    document.add_paragraph("He go. ", "Song").add_run("She go.").font.no_proof = False
    original = serialize_document(document)
    assert (
        read_source(correct_docx(original))
        == "We saw the sea. However he go.\n\nHe go.\n\nHe go. She goes.\n\n"
    )
    assert "not checked" in read_document(original, "essay.docx").warning


def test_tables_and_headers_are_corrected_and_fragments_get_no_period():
    document = docx.Document()
    document.add_heading("We like teh tea")
    document.add_paragraph("We like teh tea", "List Bullet")
    document.add_table(1, 1).cell(0, 0).text = "We like teh tea"
    document.add_paragraph("We like teh tea")
    document.sections[0].header.paragraphs[0].text = "We like teh tea"
    original = serialize_document(document)
    corrected = correct_docx(original, {"teh": "the", "tea": "+."})
    body = "We like the tea\n\n" * 3 + "We like the tea.\n\n"
    assert read_source(corrected) == body + "We like the tea\n\n"
    assert read_source(corrected, body_only=True) == body
    old, new = (zipfile.ZipFile(io.BytesIO(content)) for content in (original, corrected))
    changed_parts = {name for name in old.namelist() if old.read(name) != new.read(name)}
    assert changed_parts == {"word/document.xml", "word/header1.xml"}


@pytest.mark.parametrize(("size", "message"), [(64 * 2**20 + 1, "unpacks to more"), (1, "not a Word")])
def test_other_archives_are_refused(size, message):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", bytes(size))
    with pytest.raises(AltransError, match=f"essay.docx: .*{message}"):
        read_document(buffer.getvalue(), "essay.docx")
