"""Plant one textbook error in each of many clean sentences, and count how many each system restores.

The errors come from regular expressions here, not from the training generator. Ends with one line of JSON.
"""

import argparse
import json
import random
import re
from collections.abc import Callable, Sequence
from statistics import fmean

import altrans
from altrans.data.sources import Source
from altrans.evaluation.baselines import create_languagetool_system
from altrans.evaluation.benchmark import read_benchmark
from altrans.text.alignment import align_words

Substitution = tuple[str, str]


def create_swaps(*groups: str) -> list[Substitution]:
    """Each group is words joined by slashes, any of which may be written for another."""
    words = [group.split("/") for group in groups]
    return [(rf"\b{old}\b(?!')", new) for group in words for old in group for new in group if old != new]


ERROR_TYPES: dict[str, list[Substitution]] = {
    "a for an": [(r"\ban(?= [a-z])", "a")],
    "an for a": [(r"\ba(?= [b-df-gj-np-tv-z])", "an")],
    "doubled word": [(r"\b(the|to|of|and|in|is|a|for|with)\b", r"\1 \1")],
    "run-together words": [(r"\b(in|of|to|for|and|with) (the|this|your|our|their)\b", r"\1\2")],
    "its, it's": create_swaps("its/it's"),
    "your, you're": create_swaps("your/you're"),
    "their, there, they're": create_swaps("their/there/they're"),
    "to, too": create_swaps("to/too"),
    "than, then": create_swaps("than/then"),
    "been, being": create_swaps("been/being"),
    "agreement in contractions": create_swaps("doesn't/don't", "isn't/aren't", "wasn't/weren't", "hasn't/haven't"),
    "would of": [(r"\b(would|could|should|must|might) have(?= (been|had|\w+ed)\b)", r"\1 of")],
    "no is": [(r"\b(is|are|was) not\b", r"no \1")],
    "negative prefix": [
        (r"\b(?:im|in|il|ir|dis)(possible|honest|legal|regular|correct|active|visible|accurate|effective|formal|"
         r"appropriate|complete|expensive|direct|relevant|sufficient|adequate|consistent|dependent)\b", r"un\1"),
        (r"\bun(able|likely|usual|necessary|expected|known|fair|comfortable|certain|clear|happy)\b", r"in\1"),
    ],
}  # fmt: skip


def plant_errors(sentences: Sequence[str], rules: list[Substitution], count: int) -> list[tuple[str, str]]:
    """Return up to `count` (draft, original) pairs, spread evenly over the rules."""
    return [
        pair
        for pattern, replacement in rules
        for pair in [
            (re.sub(pattern, replacement, s, count=1), s) for s in sentences if re.search(pattern, s)
        ][: count // len(rules)]
    ]


def is_restored(draft: str, original: str, revision: str) -> bool:
    """Whether the revision undoes the planted error, whatever else it changes."""
    made = {change.key for change in align_words(draft, revision)}
    return all(change.key in made for change in align_words(draft, original))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a corpus whose sentences without annotated errors are used")
    parser.add_argument("--policy", nargs="+", default=["shipped"])
    parser.add_argument("--count", type=int, default=48, help="the most sentences for each error type")
    parser.add_argument("--no-languagetool", action="store_true")
    arguments = parser.parse_args()
    benchmark = read_benchmark(Source.model_validate(arguments.data))
    clean = [s.draft.text.replace("’", "'") for s in benchmark if s.is_clean and len(s.draft.tokens) < 40]
    random.Random(0).shuffle(clean)
    cases = {name: plant_errors(clean, rules, arguments.count) for name, rules in ERROR_TYPES.items()}

    systems: dict[str, Callable[[list[str]], Sequence[str]]] = {
        name: lambda drafts, checker=altrans.load(name): [r.text for r in checker.correct(drafts)]  # noqa: B008
        for name in arguments.policy
    }
    if not arguments.no_languagetool:
        languagetool = create_languagetool_system()
        systems["languagetool"] = lambda drafts: languagetool.correct(drafts, [None] * len(drafts))
    restored: dict[str, list[bool]] = {system: [] for system in systems}
    print("| Error | Sentences |", " | ".join(systems), "|\n|---|---|" + "---|" * len(systems))
    for name, pairs in cases.items():
        cells = []
        for system, correct_drafts in systems.items():
            revisions = correct_drafts([draft for draft, _ in pairs])
            outcomes = [is_restored(*pair, revision) for pair, revision in zip(pairs, revisions, strict=True)]
            restored[system] += outcomes
            cells.append(f"{100 * fmean(outcomes):.0f}" if outcomes else "")
        print(f"| {name} | {len(pairs)} |", " | ".join(cells), "|", flush=True)
    print(json.dumps({system: round(100 * fmean(outcomes), 1) for system, outcomes in restored.items()}))


if __name__ == "__main__":
    main()
