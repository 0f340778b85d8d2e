"""`altrans data`: check a corpus before training on it, and download public corpora."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from altrans.data.records import Record
    from altrans.data.statistics import ActionCoverage

app = typer.Typer(help="Check training data, or download a public corpus.", no_args_is_help=True)

_EXAMPLE_WIDTH = 160


@app.command("check")
def check_data(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="Files or directories in the syntax of --data, or 'starter'."),
    ],
    valid_paths: Annotated[
        list[str] | None,
        typer.Option("--valid", metavar="PATH", help="Held-out data. Default: a fraction of each source."),
    ] = None,
) -> None:
    """Show what is read and excluded, the overlap with held-out data, and the changes that no action makes."""
    from altrans.data.corpus import load_corpus
    from altrans.data.sources import parse_source
    from altrans.data.statistics import compute_action_coverage, count_group_overlap

    corpus = load_corpus(list(map(parse_source, paths)), list(map(parse_source, valid_paths or ())))
    for source in corpus.sources:
        _print_records(f"{source.name} (weight {source.weight:g}, {source.license} terms)", source.records)
    if corpus.held_out:
        _print_records("Held out", corpus.held_out)
    else:
        typer.echo("Held out: nothing, because the data is one group; use --valid")
    typer.echo("\nLeft out of training:" + ("" if corpus.exclusions else " nothing"))
    for message in corpus.exclusions:
        typer.echo(f"  {message}")
    typer.echo("\nOverlap with held-out data:")
    typer.echo(f"  training sentences dropped for a held-out draft or image: {corpus.leaked_count:,}")
    typer.echo(f"  held-out sentences whose writer or essay is trained on: {count_group_overlap(corpus):,}")
    _print_coverage(compute_action_coverage(corpus.records.labeled))


@app.command("fetch")
def fetch_data(
    name: Annotated[str, typer.Argument(metavar="wi|fce", help="Write & Improve, or the FCE exam scripts.")],
    output_directory: Annotated[
        Path | None, typer.Option("--out", help="The directory to create. Default: data/NAME.")
    ] = None,
    url: Annotated[str | None, typer.Option("--url", help="A mirror of the official archive.")] = None,
    accept_license: Annotated[
        bool, typer.Option("--yes", "-y", help="Accept the license without a prompt.")
    ] = False,
) -> None:
    """Download a corpus of corrected essays, after showing its license."""
    from altrans.data.download import LICENSE_NOTICE, download_archive, find_archive
    from altrans.files import check_output_path

    archive = find_archive(name)
    directory, url = output_directory or Path("data", name), url or archive.url
    check_output_path(directory, is_directory=True)
    typer.echo(f"{archive.title} ({archive.citation})\n{url}\n\n{LICENSE_NOTICE}\n")
    if not accept_license:
        typer.confirm("Accept the license and download it?", abort=True)
    download_archive(url, directory)
    typer.echo(
        f"Saved in {directory}. Train on it with:\n  altrans train --data {shlex.quote(str(directory))}"
    )


def _print_records(title: str, records: "Sequence[Record]") -> None:
    from altrans.data.statistics import count_records

    counts = ", ".join(f"{name}: {count:,}" for name, count in count_records(records).items() if count)
    example = next((r for r in records if r.corrections and r.draft not in r.corrections), records[0])
    typer.echo(f"{title}\n  {counts}\n  e.g. {_shorten_example(example.draft)}")
    for correction in example.corrections:
        typer.echo(f"    -> {_shorten_example(correction)}")


def _shorten_example(text: str) -> str:
    return shorten(text[: 2 * _EXAMPLE_WIDTH], _EXAMPLE_WIDTH)


def _print_coverage(coverage: "ActionCoverage") -> None:
    if not (total := coverage.change_count):
        return
    unreachable = coverage.unreachable_count
    typer.echo(
        f"\nUnreachable by actions: {unreachable:,} of {total:,} word changes ({unreachable / total:.1%})"
    )
    for old, new, frequency, origin in coverage.most_common:
        typer.echo(f"  {frequency:>4} x {old or '(nothing)'} -> {new or '(nothing)'}  {origin}")
