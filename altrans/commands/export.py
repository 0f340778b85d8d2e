"""`altrans export`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from altrans.errors import AltransError

if TYPE_CHECKING:
    from altrans.data.records import Record


def run_export(
    run: Annotated[
        str, typer.Argument(help="A run or sweep (its best policy), a checkpoint, a policy, or 'shipped'.")
    ],
    output: Annotated[str, typer.Option("--out", metavar="POLICY", help="A new or empty directory.")],
    precision: Annotated[Literal["int8", "fp32"], typer.Option(help="The ONNX model's data type.")] = "int8",
    min_precision: Annotated[
        float | None, typer.Option(help="Tune the threshold for at least this precision: 0.8, or 80.")
    ] = None,
    valid: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Corrected text for --min-precision. By default, the run's own."),
    ] = None,
    commercial: Annotated[
        bool, typer.Option("--commercial", help="Refuse unless all its sources allow commercial use.")
    ] = False,
    include_image_encoder: Annotated[
        bool,
        typer.Option(
            "--picture-encoder/--no-picture-encoder", help="If omitted, a frozen one is built on first use."
        ),
    ] = True,
) -> None:
    """Write a policy directory that runs offline, without Ray or torch."""
    from altrans.cluster.runs.export_sources import load_export_source
    from altrans.models.manifest import Manifest, format_license_restrictions

    percent, directory = _parse_percentage(min_precision), _check_output_directory(output)
    if valid and percent is None:
        raise AltransError("--valid serves only --min-precision, which is not given")
    source = load_export_source(run)
    manifest = Manifest.from_directory(source) if isinstance(source, Path) else source.manifest
    if commercial and (restrictions := format_license_restrictions(manifest)):
        raise AltransError(f"not for commercial use, because it learned from: {restrictions}")
    records = _load_validation_records(run, valid, manifest.vision is not None) if percent else []

    from altrans.agents.export.exporter import export_policy

    difference = export_policy(
        source,
        directory,
        precision,
        min_precision=percent,
        held_out=records,
        include_image_encoder=include_image_encoder,
    )
    print(f"Exported to {output}. Its probabilities differ from the policy's by {difference:.1e} on average.")
    if percent:
        line = "At threshold {threshold:.2f}, held-out precision is {precision:.1f} and recall {recall:.1f}."
        print(line.format(**Manifest.from_directory(directory).held_out))
    print(f'Next: echo "We was very happy." | altrans correct --policy {shlex.quote(output)}')


def _parse_percentage(value: float | None) -> float | None:
    if value is not None and not 0 < value <= 100:
        raise AltransError(f"--min-precision must be a fraction such as 0.8, or a percentage, got {value:g}")
    return round(100 * value, 6) if value and value <= 1 else value


def _check_output_directory(output: str) -> Path:
    from altrans.cluster.runs.run_directory import is_in_job_working_directory
    from altrans.files import check_output_path
    from altrans.storage import get_local_path

    if (directory := get_local_path(output)) is None:
        raise AltransError(f"--out must be a local directory, got the URI {output}")
    check_output_path(directory, is_directory=True)
    if is_in_job_working_directory(directory):
        raise AltransError(f"--out {output} is in the Ray job's temporary directory: use a shared path")
    return directory


def _load_validation_records(run: str, valid: list[str] | None, include_images: bool) -> "list[Record]":
    from altrans.cluster.runs.export_sources import load_held_out_records
    from altrans.data.corpus import read_records
    from altrans.data.sources import parse_source

    records = [record for text in valid or () for record in read_records(parse_source(text), "valid")]
    records = records or load_held_out_records(run, include_images)
    if corrected := [record for record in records if record.corrections]:
        return corrected
    raise AltransError("--min-precision needs corrected held-out data, and there is none: pass --valid")
