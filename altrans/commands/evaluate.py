"""`altrans evaluate`: score policies and baselines on a corpus."""

from typing import TYPE_CHECKING, Annotated

import typer

from altrans.errors import AltransError

if TYPE_CHECKING:
    from altrans.evaluation.report import EvaluationReport
    from altrans.evaluation.systems import System


def evaluate_corpus(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A corpus file, or a directory for its dev split.")
    ],
    policy_names: Annotated[
        list[str] | None,
        typer.Option(
            "--policy",
            help="A policy directory, 'shipped' (the default), or 'none' for baselines alone. Repeatable.",
        ),
    ] = None,
    baseline_names: Annotated[
        list[str] | None,
        typer.Option(
            "--baseline",
            help="'languagetool', 'lm', or an output file with one line per sentence. Repeatable.",
        ),
    ] = None,
    limit: Annotated[
        int | None, typer.Option("--limit", min=1, help="Score this many sentences, evenly spaced.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every metric as JSON.")] = False,
) -> None:
    """Score policies and baselines on a corpus. The first is compared with each of the others."""
    import json

    from altrans.data.sources import parse_source
    from altrans.evaluation.baselines import load_baseline
    from altrans.evaluation.benchmark import read_benchmark
    from altrans.evaluation.report import evaluate_systems

    policies = [name for name in policy_names or ["shipped"] if name != "none"]
    if not policies and not baseline_names:
        raise AltransError("nothing to evaluate: with --policy none, name a --baseline")
    sentences = read_benchmark(parse_source(data))
    baselines = [load_baseline(name, sentences) for name in baseline_names or ()]
    report = {
        "data": data,
        **evaluate_systems(sentences, [*map(_load_policy_system, policies), *baselines], limit),
    }
    if as_json:
        print(json.dumps(report))
    else:
        _print_tables(report)


def _load_policy_system(name: str) -> "System":
    from altrans.api import load
    from altrans.evaluation.systems import System

    checker = load(name)
    return System(
        name,
        lambda drafts, images: [result.text for result in checker.correct(drafts, pictures=images)],
        checker.predict_error_probabilities,
        checker.parameter_count,
        checker.count_flops,
    )


def _print_tables(report: "EvaluationReport") -> None:
    from altrans.console import create_console
    from altrans.evaluation.tables import build_report_tables

    print(f"{report['data']}: {report['sentences']:,} sentences, {report['clean_sentences']:,} of them clean")
    console = create_console()
    for table in build_report_tables(report):
        console.print("", table)
