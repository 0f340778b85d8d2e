"""The built-in baseline systems."""

from collections.abc import Sequence
from pathlib import Path

from altrans.errors import AltransError, suggest_name
from altrans.evaluation.benchmark import BenchmarkSentence
from altrans.evaluation.systems import OutputFile, System, read_outputs
from altrans.rewards.languagetool.client import LanguageToolClient, RuleMatch
from altrans.text.edits import TextEdit, apply_edits


def load_baseline(name: str, sentences: Sequence[BenchmarkSentence]) -> System | OutputFile:
    """`name` is `languagetool`, `languagetool=URL`, `lm`, `lm=MODEL`, or the path of an output file."""
    factories = {"languagetool": create_languagetool_system, "lm": create_language_model_system}
    kind, _, option = name.partition("=")
    if kind in factories:
        return factories[kind](option or None)
    if not Path(name).is_file():
        raise AltransError(
            f"--baseline '{name}' is neither a file nor built in; {suggest_name(kind, factories)}"
        )
    return read_outputs(Path(name), sentences)


def create_languagetool_system(url: str | None = None) -> System:
    client = LanguageToolClient(url)

    def correct_drafts(drafts: Sequence[str], _images: object) -> list[str]:
        return list(map(_apply_first_suggestions, drafts, client.check_texts(drafts, separately=True)))

    return System("languagetool", correct_drafts)


def _apply_first_suggestions(draft: str, matches: Sequence[RuleMatch]) -> str:
    edits: list[TextEdit] = []
    for match in matches:
        if match.replacements and not (edits and match.start < edits[-1].end):
            edits.append(TextEdit(match.start, match.end, match.replacements[0]))
    return apply_edits(draft, edits)


def create_language_model_system(model: str | None = None) -> System:
    from altrans.evaluation.language_model import DEFAULT_MODEL, LanguageModelCorrector

    corrector = LanguageModelCorrector(model or DEFAULT_MODEL)
    return System(
        f"lm={model}" if model else "lm",
        lambda drafts, _images: [corrector.correct_text(draft) for draft in drafts],
        parameters=corrector.parameter_count,
        flops=corrector.count_flops,
    )
