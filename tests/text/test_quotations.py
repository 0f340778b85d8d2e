"""In each case "goed" must be verbatim and "teh" must not."""

import re

import pytest

from altrans.text.quotations import find_verbatim_spans

SIC_MARKERS = [
    "[sic]",
    "(sic)",
    "[SIC]",
    "[sic!]",
    "(sic.)",
    "[ sic ]",
    "[*sic*]",
    "{sic}",
    "[sic: went]",
    "sic!",
]
CASES = [
    *(f"It was teh end. They goed home {marker} in teh rain." for marker in SIC_MARKERS),
    'In teh note he said "we goed. Then we goed again" [sic].',
    "In teh note he said “we goed [sic] and goed” to teh police.",
    "In teh note he said ‘we didn’t goed’ (sic).",
    'In teh note he said "we goed," [sic] and left.',
    "It was teh end. They goed home. [sic] It was teh end.",
    "They goed with Mr. Lee [sic].",
    'Do not write "he goed" in teh exam.',
    "Don't say 'he goed' in teh exam.",
    "Never use «he goed» in teh exam.",
    'Children often say "I goed" at teh start.',
    '"He goed" is incorrect in teh exam.',
    '"He goed." is wrong.',
    "‘He goed’ should be ‘he went’.",
    'We say "he went", not "he goed".',
    'Change "he goed" to "he went" in teh essay.',
    'Prefer "he went home" to "he goed home".',
    'A common mistake is "he goed home".',
    'The sentence "He goed home" has three words.',
    'Forms such as "goed", "he goed" and "we goed" are in teh data.',
    '"He goed" → "He went"',
    'Find teh mistake.\n\n"He goed home."',
    'Correct these sentences:\n1. "He goed home."\n2. "We goed out."',
    "Incorrect: He goed home.\nIt is teh end.",
    "✗ He goed home.\nIt is teh end.",
    'She said, "It is teh end."',
    '"It is teh end," she said. "We are at teh door."',
    '"You made teh wrong choice," she said.',
    "'It is teh end,' he shouted, 'and teh door is shut.'",
    'It was my mistake. Then she asked, "Is it teh end?"',
    'He did not answer. "It is teh end," I told him.',
    "The boys' dog ate teh girls' lunch by mistake.",
    "They play music (teh basic kind) in Sicily.",
    'The board is 12" long and teh wrong one is 14" long.',
]


@pytest.mark.parametrize("text", CASES)
def test_only_cited_text_is_verbatim(text):
    spans = list(find_verbatim_spans(text))
    for match in re.finditer("goed|teh", text):
        is_verbatim = any(start <= match.start() and match.end() <= end for start, end in spans)
        assert is_verbatim == (match[0] == "goed"), match
