"""Inflections and lemmas, from lemminflect's lookup table."""

import gzip
from collections import defaultdict
from functools import cache, lru_cache

from altrans.text.dictionary import find_package_file, get_zipf_frequency, is_in_dictionary

FORMS = {
    "noun": ("singular", "plural"),
    "verb": ("base", "past", "participle", "gerund", "third_person"),
    "adj": ("positive", "comparative", "superlative"),
}
_IRREGULAR_ROWS = ["person,noun,people/persons"]


@cache
def _load_inflection_table() -> dict[str, list[str]]:
    """Rows are `lemma,part of speech,form,...`, with a slash between the spellings of a form."""
    table = gzip.decompress(
        find_package_file("lemminflect", "resources/infl_lu.csv.gz").read_bytes()
    ).decode()
    rows = defaultdict(list)
    for row in _IRREGULAR_ROWS + table.splitlines():
        lemma, part, forms = row.split(",", 2)
        if part in FORMS:
            for word in {lemma, *forms.replace("/", ",").split(",")}:
                rows[word].append(row)
    return dict(rows)


def _get_regular_stems(word: str) -> list[str]:
    """Return the possible stems of an over-regularized form, such as "goed" or "childs"."""
    stems = [word.removesuffix(ending) for ending in ("s", "es", "d", "ed", "ing") if word.endswith(ending)]
    return [stem for stem in stems if len(stem) > 1]


@lru_cache(maxsize=100_000)
def get_inflections(word: str) -> dict[str, str]:
    """Return a lowercase word's forms by name (see `FORMS`). The most frequent lemma takes precedence."""
    table = _load_inflection_table()
    rows = table.get(word, [])
    if not rows and not is_in_dictionary(word):
        rows = [row for stem in _get_regular_stems(word) for row in table.get(stem, [])]
    forms: dict[str, str] = {}
    for row in sorted(rows, key=lambda row: -get_zipf_frequency(row.partition(",")[0])):
        lemma, part, *cells = row.split(",")
        previous = lemma
        for name, cell in zip(FORMS[part], [lemma, *cells], strict=False):
            # The table leaves a participle blank where it equals the past tense.
            previous = cell.partition("/")[0] or previous
            forms.setdefault(name, previous)
    return forms


def get_lemmas(word: str) -> set[str]:
    """Return all lowercase lemmas of `word`, or the word itself if it has none."""
    lower = word.lower()
    return {form for names in FORMS.values() if (form := get_inflections(lower).get(names[0]))} or {lower}


def convert_adverb(word: str) -> str | None:
    """Convert an adjective to its -ly adverb, or such an adverb to its adjective."""
    endings = [("ally", ""), ("ily", "y"), ("ly", ""), ("ly", "le"), ("y", ""), ("ly", "e")]
    if word.endswith("ly"):
        options = [word.removesuffix(long) + short for long, short in endings if word.endswith(long)]
    else:
        options = [word.removesuffix(short) + long for long, short in endings[:4] if word.endswith(short)]
    return max((o for o in options if len(o) > 2 and get_zipf_frequency(o) > 2.5), key=len, default=None)
