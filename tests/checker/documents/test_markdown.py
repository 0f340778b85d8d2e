import pytest
from checker.fake_checker import RULES, FakeChecker

from altrans.checker.documents import correct_document, read_document
from altrans.errors import AltransError

# TEH marks an error in prose. Every other "teh" must stay unchanged.
PAGE = """\ufeff---
title: teh
---
# On TEH hill #

Under TEH sea
=============

> We saw *TEH* cat and **TEH _big_** dog 🐕,\x20\x20
> and TEH `teh` bird\\
> > in TEH tree.

1. See [TEH page](teh "teh") or ![teh](teh.png) or [teh] or [TEH one][teh].
   - [ ] buy\tTEH milk &amp; TEH \\* tea[^teh]

\t  With TEH <b title="teh">bread</b> and $a teh b$ and <kbd>teh</kbd>.

| TEH | `teh` |
|-----|:--|
| TEH | a \\| TEH | teh |

```teh
teh
```

    teh

<div>
teh
</div>

$$
teh
$$

[teh]: teh
[^teh]: In TEH note.
"""


def revise_markdown(text, rules=RULES):
    document = read_document(text.encode(), "page.md")
    return document.revised(correct_document(FakeChecker(rules), document).edits).decode()


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_only_prose_is_corrected(line_ending):
    page = PAGE.replace("\n", line_ending)
    assert revise_markdown(page.replace("TEH", "teh")) == page.replace("TEH", "the")


def test_segments_hold_the_rendered_text():
    document = read_document(b"> A **bold** [link](x), 2 * 3, a_b\n> and ``x``.", "page.md")
    assert [segment.text for segment in document.segments] == ["A bold link, 2 * 3, a_b\nand `x`."]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**However** it rains.", "**However**, it rains."),
        ("[However](x) it rains.", "[However](x), it rains."),
        ("It is **very** good.", "It is **very** good."),
        ("It is **very good**.", "It is **good**."),
        ("---\n\nOn teh hill.\n\n---\n", "---\n\nOn the hill.\n\n---\n"),
        ("---\n# teh\ndate made: teh\n...\nOn teh hill.", "---\n# teh\ndate made: teh\n...\nOn the hill."),
        ("+++\nteh = teh teh\n+++\nOn teh hill.", "+++\nteh = teh teh\n+++\nOn the hill."),
    ],
)
def test_markup_keeps_its_meaning(text, expected):
    assert revise_markdown(text) == expected


def test_only_paragraphs_get_a_period():
    page = "# We like tea\n\n- We like tea\n\n| We like tea |\n|---|\n\nWe like tea"
    assert revise_markdown(page, {"tea": "+."}) == page + "."


def test_deletion_does_not_turn_underscores_into_emphasis():
    assert revise_markdown("Use `a`_, `b`_ or c, d.", {",": ""}) == "Use `a`_, `b`_ or c d."


def format_nested_list(depth):
    return "".join(f"{'  ' * level}- On teh hill\n" for level in range(depth))


@pytest.mark.parametrize(
    "block",
    [format_nested_list(10), format_nested_list(50), ">" * 100 + " On teh hill.\n", "[" * 300 + "\n"],
    ids=len,
)
def test_text_in_and_after_deep_nesting_is_corrected(block):
    page = f"{block}\nUnder teh sea.\n"
    assert revise_markdown(page) == page.replace("teh", "the")


@pytest.mark.parametrize("block", [format_nested_list(51), ">" * 101 + " a", "> - " * 5000 + "a"], ids=len)
def test_nesting_beyond_the_limit_is_refused(block):
    with pytest.raises(AltransError, match=r"page\.md: it is nested beyond the limit"):
        revise_markdown(block)
