"""Writing edits into WordprocessingML as tracked changes, with the formatting of the runs that they modify."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import deepcopy
from datetime import UTC, datetime
from itertools import count, filterfalse
from typing import NamedTuple

from altrans.text.docx_package import Element, W
from altrans.text.edits import TextEdit

_AUTHOR = "altrans"


class TextNode(NamedTuple):
    """A `w:t` element and its span in the document's source."""

    element: Element
    start: int
    end: int


class _NodeEdit(NamedTuple):
    """The part of an edit that lies in one node, with offsets relative to that node."""

    start: int
    end: int
    inserted_run: Element | None


class ChangeTracker:
    def __init__(self, roots: Iterable[Element]) -> None:
        used_ids = {element.get(W + "id") for root in roots for element in root.iter(W + "*")}
        self._unused_ids = filterfalse(used_ids.__contains__, map(str, count(1)))
        self._date = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def track_edits(self, nodes: Sequence[TextNode], edits: Sequence[TextEdit]) -> None:
        """New text follows the text that it replaces, and takes the formatting of its first character."""
        starts = [node.start for node in nodes]
        node_edits: dict[int, list[_NodeEdit]] = defaultdict(list)
        for edit in edits:
            first = bisect_right(starts, edit.start) - 1
            last = bisect_right(starts, max(edit.start, edit.end - 1)) - 1
            template = nodes[first].element.getparent()
            inserted_run = self._create_run(template, edit.replacement) if edit.replacement else None
            for index in range(first, last + 1):
                _, start, end = nodes[index]
                span = max(edit.start, start) - start, min(edit.end, end) - start
                node_edits[index].append(_NodeEdit(*span, inserted_run if index == last else None))
        # In reverse, because splitting a run moves all its later children, which may be a whole essay.
        for index in reversed(node_edits):
            self._rewrite_node(nodes[index].element, node_edits[index])

    def _rewrite_node(self, node: Element, edits: list[_NodeEdit]) -> None:
        run, text = node.getparent(), node.text
        elements, position = [], 0
        for start, end, inserted_run in edits:
            if position < start:
                elements.append(self._create_run(run, text[position:start]))
            if start < end:
                elements.append(self._create_change("del", self._create_run(run, text[start:end], "delText")))
            if inserted_run is not None:
                elements.append(self._create_change("ins", inserted_run))
            position = end
        if position < len(text):
            elements.append(self._create_run(run, text[position:]))
        self._replace_node(node, elements)
        for element in elements:
            if element.tag == W + "ins" and element.getparent().tag in (W + "ins", W + "moveTo"):
                self._split_enclosing_insertion(element)

    def _replace_node(self, node: Element, elements: list[Element]) -> None:
        """Split the node's run around `elements`, since it may also hold tabs, images and more text."""
        run = node.getparent()
        remainder = self._copy_run_format(run)
        remainder.extend(list(node.itersiblings()))
        run.remove(node)
        for element in reversed([*elements, remainder]):
            run.addnext(element)
        for half in (run, remainder):
            if all(child.tag == W + "rPr" for child in half):
                half.getparent().remove(half)

    def _split_enclosing_insertion(self, insertion: Element) -> None:
        """Insertions cannot nest, so the earlier one is split around the new one."""
        outer = insertion.getparent()
        remainder = outer.makeelement(outer.tag, {**outer.attrib, W + "id": next(self._unused_ids)})
        remainder.extend(list(insertion.itersiblings()))
        outer.addnext(insertion)
        insertion.addnext(remainder)
        for half in (outer, remainder):
            if not len(half):
                half.getparent().remove(half)

    def _create_change(self, tag: str, run: Element) -> Element:
        attributes = {W + "id": next(self._unused_ids), W + "author": _AUTHOR, W + "date": self._date}
        change = run.makeelement(W + tag, attributes)
        change.append(run)
        return change

    def _create_run(self, template: Element, text: str, tag: str = "t") -> Element:
        run = self._copy_run_format(template)
        run.append(run.makeelement(W + tag, {"{http://www.w3.org/XML/1998/namespace}space": "preserve"}))
        run[-1].text = text
        return run

    def _copy_run_format(self, template: Element) -> Element:
        """Return an empty run. Each copy of a tracked formatting change needs its own `w:id`."""
        run = template.makeelement(W + "r", template.attrib)
        if template[0].tag == W + "rPr":
            run.append(deepcopy(template[0]))
        for annotation in run.iterfind(f".//*[@{W}id]"):
            annotation.set(W + "id", next(self._unused_ids))
        return run
