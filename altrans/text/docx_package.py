"""Reading the XML parts and paragraphs of a .docx file, with its tracked changes treated as accepted."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from lxml import etree

from altrans.errors import AltransError
from altrans.files import check_unpacked_size

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
MATH_TAG = "{http://schemas.openxmlformats.org/officeDocument/2006/math}oMath"

type Element = Any  # lxml has no type annotations.

_PROSE_CONTENT_TYPE = re.compile(r"wordprocessingml\.(document\.main|footnotes|endnotes|header|footer)\+xml")
_SYMBOLS = {W + "tab": "\t", W + "br": "\n", W + "cr": "\n", W + "noBreakHyphen": "-", W + "sym": "□"}
_CONTENT_TAGS = {W + "t", W + "fldChar", MATH_TAG, *_SYMBOLS}
_DELETION_TAGS = (W + "del", W + "moveFrom")
_SKIPPED_TAGS = {W + "p", W + "pPr", W + "rPr", W + "rt", *_DELETION_TAGS}


class DocxPackage:
    def __init__(self, content: bytes) -> None:
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                check_unpacked_size(archive)
                # Reading only the declared size bounds a member that understates it.
                self.parts = {
                    member.filename: archive.open(member).read(member.file_size)
                    for member in archive.infolist()
                }
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise AltransError(f"it is damaged, password-protected, or not a .docx file ({error})") from None

    def parse_part(self, name: str) -> Element:
        if name not in self.parts:
            raise AltransError(f"it is not a Word document: it has no {name}")
        try:
            return etree.fromstring(self.parts[name], etree.XMLParser(resolve_entities=False))
        except etree.XMLSyntaxError as error:
            raise AltransError(f"it is damaged: {name}: {error}") from None

    def parse_prose_parts(self) -> dict[str, Element]:
        """Return the root of each part that holds prose, by name: the body, then notes, footers and headers."""
        entries = sorted(
            (match[1], entry.get("PartName", "").lstrip("/"))
            for entry in self.parse_part("[Content_Types].xml")
            if (match := _PROSE_CONTENT_TYPE.search(entry.get("ContentType") or ""))
        )
        roots = {name: self.parse_part(name) for _, name in entries}
        if not entries or roots[entries[0][1]].tag != W + "document":
            raise AltransError("it is not an ordinary Word document; save it as “Word Document (.docx)”")
        return roots


def read_docx_paragraphs(content: bytes) -> list[str]:
    """Return the text of each paragraph of the body that is not empty."""
    body, *_ = DocxPackage(content).parse_prose_parts().values()
    texts = ("".join(map(get_element_text, iterate_content(group))) for group in iterate_paragraphs(body))
    return [text for text in texts if text]


def iterate_paragraphs(root: Element) -> Iterator[list[Element]]:
    """Yield the `w:p` elements of each paragraph. A deleted paragraph mark joins an element to the next."""
    joined: set[Element] = set()
    for paragraph in root.iter(W + "p"):
        if paragraph in joined or _is_deleted(paragraph):
            continue
        group = [paragraph]
        for sibling in paragraph.itersiblings(W + "p", W + "tbl", W + "sdt"):
            mark_properties = group[-1].iterfind(f"{W}pPr/{W}rPr/*")
            if sibling.tag != W + "p" or not any(child.tag in _DELETION_TAGS for child in mark_properties):
                break
            group.append(sibling)
        joined.update(group[1:])
        yield group


def iterate_content(parents: Sequence[Element]) -> Iterator[Element]:
    """Yield the text, symbols, equations and field markers in `parents`, except in nested paragraphs."""
    for parent in parents:
        for child in parent:
            if child.tag in _CONTENT_TAGS:
                yield child
            elif child.tag not in _SKIPPED_TAGS:
                yield from iterate_content([child])


def get_element_text(element: Element) -> str:
    return "" if element.tag == W + "fldChar" else _SYMBOLS.get(element.tag) or "".join(element.itertext())


def _is_deleted(paragraph: Element) -> bool:
    """Whether it is in a deleted text box, table row or table cell."""
    return any(
        ancestor.tag in _DELETION_TAGS
        or (ancestor.tag == W + "tr" and ancestor.find(f"{W}trPr/{W}del") is not None)
        or (ancestor.tag == W + "tc" and ancestor[0].find(W + "cellDel") is not None)
        for ancestor in paragraph.iterancestors()
    )
