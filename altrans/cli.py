"""The `altrans` command. Each subcommand imports its dependencies only when it runs."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import typer

from altrans.commands import (
    calibrate,
    correct,
    data,
    evaluate,
    export,
    feedback,
    inspect,
    report,
    retrain,
    score,
    serve,
    sweep,
    train,
    verifier,
)
from altrans.console import configure_logging
from altrans.errors import AltransError

_COMMANDS: dict[str, Callable[..., None]] = {
    "train": train.train_policy,
    "sweep": sweep.sweep_settings,
    "compare": sweep.print_comparison,
    "inspect": inspect.inspect_rewards,
    "export": export.run_export,
    "evaluate": evaluate.evaluate_corpus,
    "correct": correct.correct,
    "score": score.score_revision,
    "calibrate": calibrate.calibrate_judge,
    "verifier": verifier.train_verifier,
    "serve": serve.run_server,
    "report": report.generate_report,
    "retrain": retrain.run_retraining,
}

app = typer.Typer(
    help="Learn to correct English writing, with or without an image.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name, command in _COMMANDS.items():
    app.command(name)(command)
app.add_typer(data.app, name="data")
app.add_typer(feedback.app, name="feedback")


@app.callback()
def _start_logging(context: typer.Context) -> None:
    context.with_resource(configure_logging())


def main() -> None:
    sys.path.append(str(Path.cwd()))  # Users keep custom judges beside their configs.
    try:
        app(prog_name="altrans")
    except (AltransError, OSError) as error:
        _exit_with_error(str(error))
    except ModuleNotFoundError as error:
        _exit_with_error(
            f"{error.name} is not installed: this needs altrans with all its dependencies. Without them, "
            "correct, serve and report work with an export as their --policy"
        )


def _exit_with_error(message: str) -> NoReturn:
    print("altrans: error:", *message.split(), file=sys.stderr)
    sys.exit(2)
