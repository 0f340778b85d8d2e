"""Time and peak memory of each command, the Python API, the environment and the server, at three sizes of input.

    python benchmarks/commands.py DATA [NAME]... [--out runs/commands]

DATA contains ellipse/ and fce/. A case may use the outputs of earlier cases, which stay in `--out`.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import docx
from csv_tables import read_table, write_table
from starter_run import measure_command

from altrans.data.corpus import read_records
from altrans.data.sources import Source

INTERFACES = (
    f"{shlex.quote(sys.executable)} {shlex.quote(str(Path(__file__).resolve().with_name('interfaces.py')))}"
)
ALTRANS = f"{shlex.quote(sys.executable)} -m altrans"
_ADD_FEEDBACK = "{altrans} feedback add {sentences} --writer all --classroom {out}"
_VALID_SENTENCE_COUNT = 200


class BenchmarkCase(NamedTuple):
    command: str
    """A template: {n} is the size, and {sentences}, {essays} etc. are input paths of that size."""

    sizes: tuple[int, int, int]
    """Small, typical, and ten times typical."""

    unit: str

    setup_command: str = ""
    """A command that is not timed."""


CASES = {
    "correct-text": BenchmarkCase("{altrans} correct {prose}.txt", (1, 5, 50), "essays"),
    "correct-markdown": BenchmarkCase("{altrans} correct {prose}.md", (1, 5, 50), "essays"),
    "correct-docx": BenchmarkCase("{altrans} correct {prose}.docx --out {out}.docx", (1, 5, 50), "essays"),
    "correct-folder": BenchmarkCase("{altrans} correct {directory} --format json", (1, 5, 50), "essays"),
    "report": BenchmarkCase("{altrans} report {essays} --out {out}", (3, 25, 250), "essays"),
    "api-correct": BenchmarkCase("{interfaces} correct_batch {sentences}", (1, 200, 2000), "sentences"),
    "api-correct-singly": BenchmarkCase(
        "{interfaces} correct_each_text {sentences}", (1, 100, 1000), "sentences"
    ),
    "serve": BenchmarkCase("{interfaces} query_server {essays}", (1, 5, 50), "essays"),
    "api-score": BenchmarkCase("{interfaces} score_revisions {sentences}", (1, 100, 1000), "sentences"),
    "environment": BenchmarkCase("{interfaces} step_environment {sentences}", (1, 128, 1280), "steps"),
    "audit": BenchmarkCase(
        "{altrans} score --audit --data {sentences} --limit {n}", (10, 20, 200), "sentences"
    ),
    "data-check": BenchmarkCase("{altrans} data check {sentences}", (25, 2500, 25000), "sentences"),
    "feedback-add": BenchmarkCase(_ADD_FEEDBACK, (1, 500, 5000), "sentences"),
    "evaluate": BenchmarkCase("{altrans} evaluate {sentences}", (10, 200, 2000), "sentences"),
    "train": BenchmarkCase("{altrans} train --data {sentences} --out {out}", (25, 50, 500), "sentences"),
    "inspect": BenchmarkCase("{altrans} inspect outputs/train/{n}", (25, 50, 500), "sentences trained on"),
    "compare": BenchmarkCase(
        "{altrans} compare outputs/train/{n} outputs/train/{n}", (25, 50, 500), "sentences trained on"
    ),
    "export": BenchmarkCase(
        "{altrans} export outputs/train/{n} --out {out}", (25, 50, 500), "sentences trained on"
    ),
    "sweep": BenchmarkCase(
        "{altrans} sweep --data {sentences} rewards.grammar.weight=0.5,2 --out {out}",
        (25, 50, 500),
        "sentences",
    ),
    "retrain": BenchmarkCase(
        "{altrans} retrain --valid valid.csv --classroom {out}",
        (25, 50, 500),
        "sentences of feedback",
        setup_command=_ADD_FEEDBACK,
    ),
    "calibrate": BenchmarkCase(
        "{altrans} calibrate {sentences} --proposer shipped --out {out}.json", (25, 50, 500), "sentences"
    ),
    "verifier": BenchmarkCase(
        "{altrans} verifier {sentences} --proposer shipped --out {out}.safetensors",
        (25, 50, 500),
        "sentences",
    ),
}


def write_essays(essays: Sequence[str], output_directory: Path) -> None:
    size, prose = len(essays), "\n\n".join(essays)
    write_table(
        output_directory / f"essays{size}.csv",
        ["name", "draft"],
        ((f"L{i}", essay) for i, essay in enumerate(essays)),
    )
    (output_directory / f"directory{size}").mkdir(exist_ok=True)
    for index, essay in enumerate(essays):
        (output_directory / f"directory{size}" / f"{index}.txt").write_text(essay, "utf-8")
    for suffix in ("txt", "md"):
        (output_directory / f"prose{size}.{suffix}").write_text(prose, "utf-8")
    document = docx.Document()
    for paragraph in prose.split("\n\n"):
        document.add_paragraph(paragraph)
    document.save(str(output_directory / f"prose{size}.docx"))


def write_inputs(data: Path, cases: Iterable[BenchmarkCase], output_directory: Path) -> None:
    essays = [record["full_text"] for record in read_table(data / "ellipse" / "essays.csv")]
    records = read_records(Source(path=str(data / "fce")))
    pairs = [(record.draft, record.corrections[0]) for record in records if record.corrections]
    write_table(output_directory / "valid.csv", ["draft", "correction"], pairs[:_VALID_SENTENCE_COUNT])
    for size, is_essays in {(size, case.unit == "essays") for case in cases for size in case.sizes}:
        if is_essays:
            write_essays(essays[-size:], output_directory)
        else:
            write_table(output_directory / f"sentences{size}.csv", ["draft", "correction"], pairs[-size:])


def format_command(command: str, name: str, size: int) -> list[str]:
    formatted = command.format(
        altrans=ALTRANS,
        interfaces=INTERFACES,
        n=size,
        sentences=f"sentences{size}.csv",
        essays=f"essays{size}.csv",
        directory=f"directory{size}",
        prose=f"prose{size}",
        out=f"outputs/{name}/{size}",
    )
    return shlex.split(formatted)


def measure_case(name: str, size: int, output_directory: Path) -> str:
    case = CASES[name]
    if case.setup_command:
        subprocess.run(
            format_command(case.setup_command, name, size),
            cwd=output_directory,
            check=True,
            capture_output=True,
        )
    with (log := output_directory / f"{name}{size}.log").open("w") as stream:
        cost = measure_command(
            format_command(case.command, name, size), cwd=output_directory, stdout=stream, stderr=stream
        )
    if cost.status:
        return f"{size:,}: status {cost.status}, see {log}"
    return f"{size:,}: {cost.seconds:.1f} s, {cost.gigabytes:.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(CASES)}")
    parser.add_argument("--out", type=Path, default=Path("runs/commands"))
    options = parser.parse_intermixed_args()
    names = options.names or list(CASES)
    for name in names:
        shutil.rmtree(options.out / "outputs" / name, ignore_errors=True)
        (options.out / "outputs" / name).mkdir(parents=True)
    write_inputs(options.data, [CASES[name] for name in names], options.out)
    print("| | Input | Small | Typical | 10 x typical |\n|---|---|---|---|---|")
    for name in names:
        cells = [measure_case(name, size, options.out) for size in CASES[name].sizes]
        print(f"| {name} | {CASES[name].unit} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
