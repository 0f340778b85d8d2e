"""Teach the shipped policy a style from uncorrected text and a reward alone, with default RL settings.

Measures each rule on unseen sentences through the exported checker, and the cost in F0.5. Ends with a line of JSON.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import yaml
from breame.spelling import get_american_spelling

import altrans
from altrans.checker.checker import Checker
from altrans.data.corpus import read_records
from altrans.data.sources import Source
from altrans.evaluation.benchmark import read_benchmark
from altrans.evaluation.report import evaluate_systems
from altrans.evaluation.systems import System
from altrans.rewards.judge import Revision
from altrans.rewards.style_guide import StyleGuideJudge
from altrans.text.edits import apply_edits
from altrans.text.style import StyleGuide, StyleRule

GUIDE_RULES = {
    "substitution": [StyleRule(pattern="kids", replacement="children")],
    "insertion": [StyleRule(pattern=r"(\w, \w+) (and|or)\b", replacement=r"\1, \2", regex=True)],
    "deletion": [StyleRule(pattern="very", replacement="")],
    "phrase": [StyleRule(pattern="don't", replacement="do not")],
    "context": [StyleRule(pattern=r"^But\b,?", replacement="However,", regex=True, case_sensitive=True)],
}
SCORED_RULES = {"score only": [StyleRule(pattern="big", replacement="large")]}
TRAINING_SENTENCES_PER_RULE, OTHER_SENTENCES, TEST_SENTENCES_PER_RULE = 50, 50, 50
MAX_WORDS = 35
DOUBLED_WORD = re.compile(r"\b(\w+) \1\b", re.IGNORECASE)


class ScoreOnlyJudge:
    """Proposes nothing, so exploration has to find its edits."""

    def __init__(self) -> None:
        self._judge = StyleGuideJudge([rule.model_dump() for rule in SCORED_RULES["score only"]])

    def __call__(self, revisions: Sequence[Revision]) -> list[float]:
        return self._judge(revisions)


def create_spelling_rules(drafts: Sequence[str]) -> dict[str, list[StyleRule]]:
    """Split the corpus's British spellings by their first letters, so that no stem is both taught and tested."""
    words = {word for draft in drafts for word in re.findall(r"[a-z]+", draft)}
    rules: dict[str, list[StyleRule]] = {"spelling, taught words": [], "spelling, other words": []}
    for word in sorted(words):
        if (american := get_american_spelling(word)) != word:
            name = random.Random(word[:4]).choice(list(rules))
            rules[name].append(StyleRule(pattern=word, replacement=american))
    return rules


def train_policy(arguments: argparse.Namespace, drafts: list[str], rules: list[StyleRule]) -> None:
    arguments.out.mkdir(parents=True)
    rows = (json.dumps({"draft": draft}) for draft in drafts)
    (arguments.out / "drafts.jsonl").write_text("\n".join(rows), "utf-8")
    judges = {
        "style_guide": {"options": {"rules": [rule.model_dump(exclude_defaults=True) for rule in rules]}},
        "score_only": {"class": f"{Path(__file__).stem}.ScoreOnlyJudge"},
    }
    recipe = {"rewards": {"style": {"judges": judges}}, "rl": {"minutes": arguments.minutes}}
    (arguments.out / "style.yaml").write_text(yaml.safe_dump(recipe), "utf-8")
    command = [sys.executable, "-m", "altrans", "train", "style.yaml", *arguments.set]
    import_path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    subprocess.run(
        [*command, "--data", "drafts.jsonl,kind=uncorrected", "--out", "run"],
        cwd=arguments.out,
        env=os.environ | {"PYTHONPATH": import_path},
        check=True,
    )


def measure_compliance(guide: StyleGuide, drafts: Sequence[str], revisions: Sequence[str]) -> float:
    """The percentage of drafts in which every violation is fixed as its rule says."""
    pairs = zip(drafts, revisions, strict=True)
    return round(
        100 * fmean(len(guide.find_fixed_violations(d, r)) == len(guide.find_violations(d)) for d, r in pairs)
    )


def create_grammar_system(name: str, checker: Checker, guide: StyleGuide) -> System:
    """The checker without the edits that fix a violation of `guide`."""

    def correct_drafts(drafts: Sequence[str], _images: object) -> list[str]:
        return [
            apply_edits(
                draft,
                [e for e in result.edits if not guide.find_fixed_violations(draft, apply_edits(draft, [e]))],
            )
            for draft, result in zip(drafts, checker.correct(drafts), strict=True)
        ]

    return System(name, correct_drafts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="sources of uncorrected text, some of it British")
    parser.add_argument("--out", type=Path, required=True, help="if it exists, its policy is only measured")
    parser.add_argument("--minutes", type=float, default=12)
    parser.add_argument("--set", nargs="*", default=[], metavar="KEY=VALUE")
    parser.add_argument("--test", help="a corrected test set, for the change in F0.5")
    parser.add_argument("--limit", type=int, help="the most sentences of the test set")
    arguments = parser.parse_args()
    records = (record for path in arguments.data for record in read_records(Source(path=path)))
    drafts = sorted({record.draft for record in records if len(record.draft.split()) <= MAX_WORDS})
    random.Random(0).shuffle(drafts)
    rules = GUIDE_RULES | SCORED_RULES | create_spelling_rules(drafts)
    guides = {name: StyleGuide(group) for name, group in rules.items()}
    matches = {name: list(filter(guide.find_violations, drafts)) for name, guide in guides.items()}
    training = {draft for group in matches.values() for draft in group[:TRAINING_SENTENCES_PER_RULE]}
    training = (training | set(drafts[-OTHER_SENTENCES:])) - set(matches["spelling, other words"])
    taught_rules = [rule for name in (*GUIDE_RULES, "spelling, taught words") for rule in rules[name]]
    if not arguments.out.exists():
        train_policy(arguments, sorted(training), taught_rules)

    checkers = {"trained": altrans.load(arguments.out / "run"), "shipped": altrans.load()}
    results: dict[str, object] = {"training_sentences": len(training)}
    doubled_count = 0
    for name, guide in guides.items():
        unseen = [draft for draft in matches[name] if draft not in training][:TEST_SENTENCES_PER_RULE]
        outputs = {system: [r.text for r in checker.correct(unseen)] for system, checker in checkers.items()}
        if name.startswith("spelling"):
            find_violations = guides["spelling, taught words"].find_violations
            outputs["find and replace"] = [
                apply_edits(d, [v.edit for v in find_violations(d) if v.edit]) for d in unseen
            ]
        results[name] = {
            system: measure_compliance(guide, unseen, texts) for system, texts in outputs.items()
        }
        pairs = zip(unseen, outputs["trained"], strict=True)
        doubled_count += sum(
            len(DOUBLED_WORD.findall(new)) > len(DOUBLED_WORD.findall(old)) for old, new in pairs
        )
        print(name, results[name], file=sys.stderr, flush=True)
    results["new_doubled_words"] = doubled_count
    if arguments.test:
        whole_guide = StyleGuide([rule for group in rules.values() for rule in group])
        systems = [create_grammar_system(name, checker, whole_guide) for name, checker in checkers.items()]
        report = evaluate_systems(read_benchmark(Source(path=arguments.test)), systems, arguments.limit)
        results["errant"] = {system["name"]: system["errant"] for system in report["systems"]}
        results["f_half_change"] = report["systems"][1]["first_minus_this"]
    print(json.dumps(results))


if __name__ == "__main__":
    main()
