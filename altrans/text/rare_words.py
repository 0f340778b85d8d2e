"""Distinguishing a rare, well-formed word such as "unhashable" from a misspelling of a frequent one."""

import re
from collections.abc import Iterator
from functools import lru_cache

from breame.spelling import get_american_spelling
from rapidfuzz.distance import OSA, Prefix

from altrans.text.alignment import Change
from altrans.text.dictionary import get_zipf_frequency, is_in_dictionary
from altrans.text.function_words import is_function_word
from altrans.text.inflections import convert_adverb, get_lemmas
from altrans.text.negation import is_negated_form, is_same_negative_word
from altrans.text.word_lists import parse_word_list, parse_word_set

_MAX_RARE_ZIPF = 3.5
_MIN_FREQUENT_ZIPF = 4.8
_MIN_TYPO_TARGET_ZIPF = 3.7
_MIN_COMPOUND_PART_ZIPF = 4.5
_MIN_LOOKALIKE_SIMILARITY = 0.5
_MIN_STEM_LENGTH = 4
_MIN_ROOT_LENGTH = 5
_MIN_LONG_WORD_LENGTH = 8
_MAX_AFFIX_COUNT = 3
_MAX_WORD_LENGTH = 30

_PREFIXES = parse_word_list("un non re de pre post sub over under mis co anti semi multi out up inter trans")
_SUFFIXES = parse_word_list("""
    able ible ability ee or er ize ise ization isation ify ification ness less ful ish ism ist ity ic al ive ous
    ant oid like wise ation ly
""")
_PRODUCTIVE_ENDINGS = ("able", "ible", "ables", "ability", "ant", "ic", "izer", "iser")
_INFLECTIONS = parse_word_list("s es ed ing")
_TECHNICAL_PREFIX = re.compile(
    r"hyper|hypo|intra|infra|supra|macro|micro|endo|exo|ecto|epi|peri|para|poly|mono|iso|homo|hetero|meta|dys|neo"
    r"|pseudo|quasi|retro|ante|tachy|brady|neuro|cardio|haemo|hemo|myo|osteo|cyto|thermo|photo|hydro|electro|bio"
    r"|geo|eigen|auto|ortho|proto|nano|immuno|oligo|allo|meso|ultra"
)
_TECHNICAL_SUFFIX = re.compile(
    r"\w{3,}(?:itis|osis|a?emia|ectomy|[o]s?tomy|plasty|pathy|algia|penia|uria|omas?|cytes?|lysis"
    r"|phasia|phagia|plasia|trophy|morphism|ylat(?:ed?|ion)|ic|ian|oid|ium|yl|ase|ule)"
)
_NEOPRONOUNS = parse_word_set("""
    ze zie sie hir hirs hirself zir zirs zirself zem xe xem xyr xyrs xemself xir ey eir eirs emself fae faer
    faers faerself vis verself nem nir nirs aer thon themself
""")
_SOUND_CLASSES = str.maketrans("aeiouyckqsz", "aaaaaasssss")


def is_rare_word_replacement(change: Change, *, allows_synonyms: bool = False) -> bool:
    """Whether the change replaces a rare, well-formed word by a word with another meaning."""
    if len(change.old) != 1 or not change.new:
        return False
    old, new_words = change.old[0].lower(), [word.lower() for word in change.new]
    new = "".join(new_words).replace("'", "")
    if old in _NEOPRONOUNS:
        return new not in (old, "themselves") or (change.start > 0 and change.new[0].istitle())
    if not old.isalpha() or len(old) > _MAX_WORD_LENGTH or is_function_word(old):
        return False
    if allows_synonyms and OSA.normalized_similarity(old, new) < _MIN_LOOKALIKE_SIMILARITY:
        return False
    is_known = is_in_dictionary(old)
    if is_known and max(map(get_zipf_frequency, {old, *get_lemmas(old)})) >= _MAX_RARE_ZIPF:
        return False
    is_well_formed = is_known or _is_derived(old) or _is_role_noun(old) or _is_compound(old)
    if not is_well_formed or is_negated_form(old, new):  # Negation is counted separately.
        return False
    if new == old:  # Splitting "overfit" loses the term; splitting "upto" does not.
        return len(new_words) > 1 and not any(map(is_function_word, new_words[1:])) and _is_derived(old)
    if get_lemmas(old) & get_lemmas(new) or convert_adverb(old) == new:
        return False
    is_dialect_variant = get_american_spelling(old) == get_american_spelling(new)
    return not (is_dialect_variant or _is_wrong_negative_prefix(old, new) or _is_misspelling(old, new))


def _is_wrong_negative_prefix(old: str, new: str) -> bool:
    """True for "instable" and "unstable". The Greek prefix is excluded: "amoral" is not "immoral"."""
    return old[0] != "a" and is_same_negative_word(old, new)


def _is_misspelling(old: str, new: str) -> bool:
    """Whether `old` is more plausibly an error for `new` than the well-formed word that it also is."""
    if _is_role_noun(old) and not new.removesuffix("s").endswith(old.removesuffix("s")[-2:]):
        return False
    old_prefix, new_prefix = (m[0] if (m := _TECHNICAL_PREFIX.match(word)) else "" for word in (old, new))
    if {old[:5], new[:5]} == {"inter", "intra"} or (old_prefix and new_prefix and old_prefix != new_prefix):
        return False
    is_homophone = _is_homophone(old, new)
    is_typo = OSA.distance(old, new) == 1
    if is_in_dictionary(old):
        return (is_homophone or is_typo) and get_zipf_frequency(new) >= _MIN_FREQUENT_ZIPF
    # A student's coinage, such as "repeatly", keeps its meaning when it gets the standard suffix.
    root_start = max([len(old_prefix), *(len(prefix) for prefix in _PREFIXES if old.startswith(prefix))])
    is_same_root = Prefix.similarity(old, new) >= root_start + _MIN_ROOT_LENGTH
    is_coinage = is_same_root and not old.endswith(_PRODUCTIVE_ENDINGS)
    return is_homophone or is_coinage or (is_typo and get_zipf_frequency(new) >= _MIN_TYPO_TARGET_ZIPF)


def _is_role_noun(word: str) -> bool:
    """Whether it is one of a pair such as "mortgagee" and "mortgagor", which look like typos of their verb."""
    match = re.fullmatch(r"(\w{3,}?)(ee|or)s?", word)
    if not match or (match[2] == "or" and not is_in_dictionary(match[1] + "ee")):
        return False
    return is_in_dictionary(word) or any(is_in_dictionary(match[1] + ending) for ending in ("", "e", "y"))


def _is_homophone(old: str, new: str) -> bool:
    """Ignores vowel quality, doubled letters and a final "e", and in long words all vowels."""
    is_close = OSA.distance(old, new) <= 2 and abs(len(old) - len(new)) <= 1
    vowel = "" if is_close and len(old) >= _MIN_LONG_WORD_LENGTH else "a"
    keys = set()
    for word in (old, new):
        sounds = re.sub("e$", "", re.sub("[ck]$", "K", word)).replace("ph", "f").translate(_SOUND_CLASSES)
        keys.add(re.sub(r"(.)\1+", r"\1", sounds[:1] + sounds[1:].replace("a", vowel)))
    return len(keys) == 1 and (old[0] == "a") == (new[0] == "a")


@lru_cache(maxsize=100_000)
def _is_derived(word: str) -> bool:
    """Whether productive affixes derive the word from a dictionary word, or it has a technical affix."""
    forms = {word, *_strip_suffixes(word, _INFLECTIONS)}
    if _TECHNICAL_PREFIX.match(word[:-_MIN_STEM_LENGTH]) or any(map(_TECHNICAL_SUFFIX.fullmatch, forms)):
        return True
    for _ in range(_MAX_AFFIX_COUNT):
        forms = {stem for form in forms for stem in _strip_affix(form) if len(stem) >= _MIN_STEM_LENGTH}
        if any(map(is_in_dictionary, forms)):
            return True
    return False


def _is_compound(word: str) -> bool:
    """Whether the word joins two frequent words, as "backport" and "overfit" do."""
    splits = ((word[:index], word[index:]) for index in range(_MIN_STEM_LENGTH, len(word) - 2))
    return any(
        min(map(get_zipf_frequency, (left, right))) >= _MIN_COMPOUND_PART_ZIPF
        for left, right in splits
        if left in _PREFIXES or not is_function_word(left)
    )


def _strip_affix(word: str) -> Iterator[str]:
    yield from (word.removeprefix(prefix) for prefix in _PREFIXES if word.startswith(prefix))
    if re.fullmatch(r"a\w+(?:ic|al|ous|ile|ar)", word):
        yield word[2:] if re.match("an[aeiouh]", word) else word[1:]
    yield from _strip_suffixes(word, _SUFFIXES)


def _strip_suffixes(word: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    """Yield candidate stems, undoing the spelling changes that a suffix causes."""
    for suffix in filter(word.endswith, suffixes):
        stem = word.removesuffix(suffix)
        yield re.sub("i$", "y", stem)
        if suffix[0] in "aeiou":
            yield from (stem + "e", stem + "ate", re.sub(r"(.)\1$", r"\1", stem))
