"""`altrans inspect`."""

from typing import Annotated

import typer

from altrans.console import create_console
from altrans.storage import fetch_local_copy


def inspect_rewards(
    run: Annotated[str, typer.Argument(help="A run's directory or URI.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KEY=VALUE]...", help="Weights to preview, such as rewards.grammar.weight=2."
        ),
    ] = None,
    sentence_count: Annotated[
        int | None,
        typer.Option("--sentences", min=1, help="How many held-out sentences to sample. Initially 400."),
    ] = None,
    list_length: Annotated[int, typer.Option("--show", min=0, help="How many edits each list shows.")] = 4,
) -> None:
    """Show the edits that each judge rewards most and least, and how other weights would rank them."""
    from altrans.cluster.analysis.inspection import inspect_run
    from altrans.cluster.sweep.directory import open_single_run

    run_directory = open_single_run(fetch_local_copy(run))
    inspect_run(run_directory, overrides or [], sentence_count, list_length, create_console())
