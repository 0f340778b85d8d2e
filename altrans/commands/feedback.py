"""`altrans feedback`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from altrans.console import format_count
from altrans.errors import AltransError

if TYPE_CHECKING:
    from altrans.classroom.store import FeedbackStore

logger = logging.getLogger(__name__)

app = typer.Typer(help="Add, export and delete feedback.", no_args_is_help=True, rich_markup_mode=None)

ClassroomOption = Annotated[
    Path | None,
    typer.Option(
        "--classroom",
        metavar="DIR",
        envvar="ALTRANS_CLASSROOM",
        help="The directory of feedback and promoted policies. Default: in the user data directory.",
    ),
]


def open_store(classroom: Path | None) -> "FeedbackStore":
    from altrans.classroom.store import FeedbackStore, resolve_classroom_directory

    return FeedbackStore(resolve_classroom_directory(classroom))


@app.command("add")
def add_feedback(
    data: Annotated[str, typer.Argument(help="Corrected text, as PATH[,draft=COLUMN][,writer=HEADER].")],
    writer: Annotated[str | None, typer.Option(help="The author, if the data has no writer column.")] = None,
    classroom: ClassroomOption = None,
) -> None:
    """Store a teacher's corrections."""
    from altrans.classroom.exchange import read_teacher_corrections
    from altrans.data.readers.file_discovery import select_files
    from altrans.data.sources import parse_source

    store, source = open_store(classroom), parse_source(data)
    store.check_writable()
    corrections = read_teacher_corrections(source, writer)
    for exclusion in () if source.is_starter else select_files(source.expanded_path, "train").exclusions:
        logger.warning("excluded %s", exclusion)
    new_count = store.add_feedback(corrections)
    print(
        f"Stored {format_count(new_count, 'corrected sentence')}; {len(corrections) - new_count:,} already stored."
    )


@app.command("export")
def export_feedback(
    output_path: Annotated[Path, typer.Argument(metavar="OUT", help="A new .csv or .jsonl file.")],
    writer: Annotated[str | None, typer.Option(help="Export only this writer's feedback.")] = None,
    classroom: ClassroomOption = None,
) -> None:
    """Write the feedback to a file."""
    from altrans.classroom.exchange import write_feedback

    store = open_store(classroom)
    if not (feedback := store.read_feedback(writer)):
        raise AltransError(f"{store.path} contains no feedback{f' from {writer}' if writer else ''}")
    write_feedback(feedback, output_path)
    print(f"Wrote {format_count(len(feedback), 'feedback row')} to {output_path}")


@app.command("delete")
def delete_feedback(
    writer: Annotated[str, typer.Argument(help="The writer's name or id. Case and spacing are ignored.")],
    classroom: ClassroomOption = None,
) -> None:
    """Erase all of one writer's feedback."""
    store = open_store(classroom)
    row_count = store.delete_feedback(writer)
    similar_names = ", ".join(map(repr, _find_similar_writers(store, writer)))
    hint = f"; feedback remains under the similar names {similar_names}" if similar_names else ""
    if not row_count:
        raise AltransError(f"{store.path} contains no feedback from {writer}{hint}")
    print(f"Erased {format_count(row_count, 'feedback row')}{hint}.")


def _find_similar_writers(store: "FeedbackStore", writer: str) -> list[str]:
    """Names such as "Lee, Anna" or "Ana Lee" may belong to someone else, so they are listed and not erased."""
    from rapidfuzz import fuzz, process, utils

    names = sorted({row.writer for row in store.read_feedback()})
    matches = process.extract(
        writer, names, scorer=fuzz.token_set_ratio, processor=utils.default_process, score_cutoff=75
    )
    return [name for name, _, _ in matches]
