"""Word documents. Only the parts that receive an edit are serialized again."""

import io
import re
import zipfile
from collections.abc import Sequence
from typing import override

from lxml import etree

from altrans.checker.checker import check_text_length
from altrans.checker.documents.segments import Document, SegmentBuilder
from altrans.checker.documents.tracked_changes import ChangeTracker, TextNode
from altrans.text.docx_package import (
    MATH_TAG,
    DocxPackage,
    Element,
    W,
    get_element_text,
    iterate_content,
    iterate_paragraphs,
)
from altrans.text.edits import TextEdit

_STYLES_PART = "word/styles.xml"
_CODE_STYLE = re.compile(r"code|verbatim|preformatted|macro", re.IGNORECASE)
_FRAGMENT_STYLE = re.compile(r"heading|title|list|caption|toc|header|footer", re.IGNORECASE)
_FALSE_VALUES = ("0", "false", "off")


class WordDocument(Document):
    def __init__(self, content: bytes, *, body_only: bool = False) -> None:
        self._content, self._body_only = content, body_only
        self._package = DocxPackage(content)
        self._roots = self._package.parse_prose_parts()
        self._styles = _StyleSheet(self._package)
        self._nodes: dict[str, list[TextNode]] = {}
        self._texts: list[str] = []
        self._length = self._field_depth = 0
        self.segments = []
        for name, root in list(self._roots.items())[: 1 if body_only else None]:
            self._nodes[name] = []
            for elements in iterate_paragraphs(root):
                self._read_paragraph(elements, self._nodes[name])
        self.source = "".join(self._texts)
        self._is_editable = bytearray(self._length + 1)
        for node in (node for nodes in self._nodes.values() for node in nodes):
            self._is_editable[node.start : node.end] = b"\1" * (node.end - node.start)

    @override
    def accepts_edit(self, edit: TextEdit) -> bool:
        """An insertion needs adjacent prose, from which it takes its formatting."""
        return bool(self._is_editable[edit.start] or self._is_editable[edit.start - 1])

    @override
    def revised(self, edits: Sequence[TextEdit]) -> bytes:
        """Return the file with `edits` as tracked changes."""
        if not edits:
            return self._content
        copy = WordDocument(self._content, body_only=self._body_only)  # Tracking mutates the XML trees.
        tracker, parts = ChangeTracker(copy._roots.values()), copy._package.parts
        for name, nodes in copy._nodes.items():
            if part_edits := [
                edit for edit in edits if nodes and nodes[0].start <= edit.start <= nodes[-1].end
            ]:
                tracker.track_edits(nodes, part_edits)
                tree = copy._roots[name].getroottree()
                parts[name] = etree.tostring(tree, encoding="UTF-8", xml_declaration=True, standalone=True)
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, part in parts.items():
                archive.writestr(name, part)
        return buffer.getvalue()

    def _read_paragraph(self, elements: list[Element], nodes: list[TextNode]) -> None:
        builder, start = SegmentBuilder(), self._length
        paragraph = elements[-1]  # A paragraph's properties belong to its mark, and only this mark remains.
        style_id = _get_value(paragraph, f"{W}pPr/{W}pStyle")
        for element in iterate_content(elements):
            if element.tag == W + "fldChar":
                self._field_depth += {"begin": 1, "end": -1}.get(element.get(W + "fldCharType"), 0)
                continue
            text, run, is_text = get_element_text(element), element.getparent(), element.tag == W + "t"
            if element.tag == MATH_TAG or (is_text and self._styles.is_code(run, style_id)):
                builder.add_code(text, self._length)
            elif not is_text or self._field_depth or _has_ancestor(element, "fldSimple"):
                builder.add_read_only(text, self._length)
            elif self._styles.has_no_proof(run, style_id):
                builder.add_read_only(text, self._length)
                self.warning = "text marked “Do not check spelling or grammar” was not checked"
            elif text:
                builder.add_prose(text, self._length)
                nodes.append(TextNode(element, self._length, self._length + len(text)))
            self._append_text(text)
        if self._length > start:
            is_fragment = (
                paragraph.find(f"{W}pPr/{W}numPr") is not None
                or _has_ancestor(paragraph, "tc")
                or bool(_FRAGMENT_STYLE.search(self._styles.get_name(style_id)))
            )
            self.segments.append(builder.build_segment(self._length, is_fragment=is_fragment))
            self._append_text("\n\n")

    def _append_text(self, text: str) -> None:
        self._texts.append(text)
        self._length += len(text)
        check_text_length(self._length)


class _StyleSheet:
    def __init__(self, package: DocxPackage) -> None:
        has_styles = _STYLES_PART in package.parts
        root = package.parse_part(_STYLES_PART) if has_styles else etree.Element(W + "styles")
        self._styles = {style.get(W + "styleId"): style for style in root.iterfind(W + "style")}
        self._defaults = root.findall(f"{W}docDefaults/{W}rPrDefault")
        default_style = root.find(f"{W}style[@{W}type='paragraph'][@{W}default='1']")
        self._default_id = "" if default_style is None else default_style.get(W + "styleId")

    def get_name(self, style_id: str) -> str:
        """IDs are localized, whereas the names of built-in styles are always English."""
        return _get_value(self._styles[style_id], W + "name") if style_id in self._styles else style_id

    def is_code(self, run: Element, paragraph_style_id: str) -> bool:
        style_ids = (paragraph_style_id, _get_value(run, f"{W}rPr/{W}rStyle"))
        return any(_CODE_STYLE.search(self.get_name(style_id)) for style_id in style_ids)

    def has_no_proof(self, run: Element, paragraph_style_id: str) -> bool:
        """Resolve `w:noProof` through the run, its character and paragraph styles, and the defaults."""
        layers = [run]
        for style_id in (_get_value(run, f"{W}rPr/{W}rStyle"), paragraph_style_id or self._default_id):
            while style_id in self._styles and self._styles[style_id] not in layers:
                layers.append(self._styles[style_id])
                style_id = _get_value(layers[-1], W + "basedOn")
        for layer in (*layers, *self._defaults):
            if (flag := layer.find(f"{W}rPr/{W}noProof")) is not None:
                return flag.get(W + "val") not in _FALSE_VALUES
        return False


def _get_value(parent: Element, path: str) -> str:
    element = parent.find(path)
    return "" if element is None else element.get(W + "val", "")


def _has_ancestor(element: Element, name: str) -> bool:
    return next(element.iterancestors(W + name), None) is not None
