"""`altrans sweep` and `altrans compare`."""

from typing import Annotated

import typer

from altrans.commands.train import (
    DataOption,
    ResumeOption,
    StartFromOption,
    ValidOption,
    resolve_config_arguments,
)
from altrans.console import create_console
from altrans.errors import AltransError
from altrans.storage import fetch_local_copy, get_local_path


def sweep_settings(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[CONFIG] [KEY=VALUE]...", help="As for train. KEY=0,1,2 is a grid; KEY=0..2 a range."
        ),
    ] = None,
    data: DataOption = None,
    valid: ValidOption = None,
    start_from: StartFromOption = None,
    output: Annotated[
        str | None,
        typer.Option("--out", metavar="PATH", help="The sweep directory. By default, a new one in runs/."),
    ] = None,
    resume: ResumeOption = False,
) -> None:
    """Train with several reward weights or other settings, and rank them by held-out F0.5."""
    from altrans.cluster.runs.run_directory import RunDirectory
    from altrans.cluster.sweep.config import load_sweep
    from altrans.cluster.sweep.runner import run_sweep

    path = get_local_path(output) if output else None
    if output and not path:
        raise AltransError(f"a sweep's --out must be a local or mounted directory, got the URI {output}")
    sweep = load_sweep(*resolve_config_arguments(arguments, data, valid, start_from, path, resume))
    run_sweep(sweep, RunDirectory(path), resume=resume, console=create_console())


def print_comparison(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Directories or URIs. The first is the baseline.")
    ],
) -> None:
    """Show how runs differ in config, data, cost and quality."""
    from altrans.cluster.analysis.comparison import compare_runs
    from altrans.cluster.sweep.directory import open_single_run

    lines = compare_runs(runs, [open_single_run(fetch_local_copy(run)) for run in runs])
    create_console().print("\n".join(lines))
