"""`altrans train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from altrans.errors import AltransError

if TYPE_CHECKING:
    from altrans.cluster.config import Recipe

DataOption = Annotated[
    list[str] | None,
    typer.Option(
        "--data",
        metavar="PATH|URI",
        help="Training data, as PATH[,weight=2][,draft=COLUMN]. May be repeated.",
    ),
]
ValidOption = Annotated[
    list[str] | None,
    typer.Option("--valid", metavar="PATH|URI", help="Held-out data. By default, a fraction of the data."),
]
StartFromOption = Annotated[
    str | None,
    typer.Option("--from", metavar="POLICY|RUN|none", help="The parent policy. By default, the shipped one."),
]
ResumeOption = Annotated[bool, typer.Option("--resume", help="Continue the run or sweep in --out.")]


def train_policy(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CONFIG] [KEY=VALUE]...", help="A YAML file or recipe name, then overrides."),
    ] = None,
    data: DataOption = None,
    valid: ValidOption = None,
    start_from: StartFromOption = None,
    output: Annotated[
        str | None,
        typer.Option("--out", metavar="PATH|URI", help="The run directory. By default, a new one in runs/."),
    ] = None,
    resume: ResumeOption = False,
) -> None:
    """Train a policy: a supervised warm start, then A3C on Ray."""
    from altrans.cluster.config import load_config
    from altrans.cluster.train.launch import run_training

    config = load_config(*resolve_config_arguments(arguments, data, valid, start_from, output, resume))
    run_training(config, output, resume=resume)


def resolve_config_arguments(
    arguments: list[str] | None,
    data: list[str] | None,
    valid: list[str] | None,
    start_from: str | None,
    output: str | Path | None,
    resume: bool,
    default_recipe: str | None = "starter",
) -> tuple["Recipe", list[str], dict[str, Any]]:
    """The `recipe`, `overrides` and `options` for `load_config`."""
    from altrans.cluster.config import read_settings, split_arguments
    from altrans.cluster.runs.remote_run import open_run_directory

    name, overrides = split_arguments(arguments or [])
    recipe: Recipe = name
    if resume:
        if output is None:
            raise AltransError("--resume requires --out, the directory or URI to continue")
        run_directory = open_run_directory(output)
        run_directory.require_config()
        # Defaults and packaged recipes change between releases, so the stored config supplies every other key.
        read_settings(name, [])  # Rejects an unknown name.
        recipe = (run_directory.config, Path(name)) if name and Path(name).is_file() else run_directory.config
    elif not (recipe or data or any(override.startswith("data=") for override in overrides)):
        recipe = default_recipe
    options = {"data": data, "valid": valid, "from": start_from}
    return recipe, overrides, {key: value for key, value in options.items() if value}
