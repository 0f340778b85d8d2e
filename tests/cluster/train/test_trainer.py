"""Supervised runs, which start no Ray."""

import json
import shutil
import signal
import subprocess
import sys
import tracemalloc

import fault_injection
import pytest
import torch
from tiny_models import SENTENCE_PAIRS, correct_texts

from altrans.agents.policy import Policy
from altrans.cluster.config import load_config
from altrans.cluster.runs.checkpoints import RunState, read_latest_checkpoint, save_checkpoint
from altrans.cluster.runs.results import Results
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.train.evaluator import Evaluator
from altrans.cluster.train.launch import run_training
from altrans.errors import AltransError
from altrans.models.manifest import Manifest

pytestmark = pytest.mark.slow

OVERRIDES = ["convex.epochs=1", "warm_start.evaluations=5"]


@pytest.fixture(scope="module")
def config(recipe):
    return load_config(recipe, OVERRIDES)


@pytest.fixture(scope="module")
def finished_run(config, tmp_path_factory):
    return run_training(config, tmp_path_factory.mktemp("finished"))


def send_signals_at_step(config, run, step, *signals):
    def send_signals(_trainer, step_index):
        for number in signals if step_index == step else ():
            signal.raise_signal(number)

    with pytest.raises(KeyboardInterrupt):
        fault_injection.train_with_hook(config, run, send_signals)
    return run


@pytest.fixture(scope="module")
def stopped_run(config, tmp_path_factory):
    return send_signals_at_step(config, tmp_path_factory.mktemp("stopped"), 8, signal.SIGTERM)


@pytest.fixture(scope="module")
def injected_faults(recipe, tmp_path_factory):
    """The parent directory of the runs `killed` and `disk_full`, and the attempts at each."""
    directory = tmp_path_factory.mktemp("faults")
    command = [sys.executable, fault_injection.__file__, recipe, directory, *OVERRIDES]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    return directory, json.loads(result.stdout)


def assert_same_run(run, expected_run):
    state, expected = (read_latest_checkpoint(path / "checkpoints") for path in (run, expected_run))
    torch.testing.assert_close(state.weights, expected.weights, rtol=0, atol=0)
    torch.testing.assert_close(state.reference, expected.reference, rtol=0, atol=0)
    assert state.sentences == expected.sentences
    assert Results.read_json(run / "results.json") == Results.read_json(expected_run / "results.json")
    assert RunDirectory(run).read_policy_files() == RunDirectory(expected_run).read_policy_files()
    assert {path.name for path in run.iterdir()} == {path.name for path in expected_run.iterdir()}
    assert len(list((run / "checkpoints").iterdir())) == 2
    sentence_counts = [row["sentences"] for row in RunDirectory(run).read_metrics()]
    assert sentence_counts == sorted(sentence_counts)


def test_warm_start_learns_and_kl_reference_precedes_convex_phase(finished_run):
    assert correct_texts(Policy.from_directory(finished_run / "policy"), ["It is very good."]) == [
        "It is good."
    ]
    state = read_latest_checkpoint(finished_run / "checkpoints")
    assert state.phases_done == ["warm_start", "convex"]
    assert not state.reference["detection.weight"].equal(state.weights["detection.weight"])


def test_supervised_run_does_not_need_ray(recipe, tmp_path):
    program = "import sys; sys.modules['ray'] = None; import altrans.cli; altrans.cli.main()"
    arguments = ["train", recipe, "warm_start.epochs=0.5", f"tracking.mlflow=sqlite:///{tmp_path}/mlflow.db"]
    subprocess.run([sys.executable, "-c", program, *arguments, "--out", "run"], cwd=tmp_path, check=True)
    assert read_latest_checkpoint(tmp_path / "run" / "checkpoints").phases_done == ["warm_start"]


def test_sigterm_saves_and_resumed_run_equals_uninterrupted_run(run_cli, stopped_run, finished_run, tmp_path):
    run = shutil.copytree(stopped_run, tmp_path / "run")
    assert read_latest_checkpoint(run / "checkpoints").position["updates"] == 8
    assert "Resuming from checkpoint" in run_cli("train", "--out", run, "--resume")
    assert_same_run(run, finished_run)


def test_repeated_sighup_saves(config, tmp_path, capsys):
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may be running under nohup.
    try:
        send_signals_at_step(config, tmp_path, 3, signal.SIGHUP, signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, previous_handler)
    assert read_latest_checkpoint(tmp_path / "checkpoints").position["updates"] == 3
    expected = f"The latest weights are in checkpoint 1 in {tmp_path}; no policy has been evaluated"
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize(
    ("owner", "method", "failing_call", "error_type"),
    [
        (torch.Tensor, "backward", 5, torch.OutOfMemoryError),
        (Evaluator, "evaluate_policy", 2, AltransError),
        (Evaluator, "evaluate_policy", 5, AltransError),
        (Policy, "save_to_directory", 1, PermissionError),
    ],
    ids=["training_step", "intermediate_evaluation", "final_evaluation", "policy_write"],
)
def test_error_saves_checkpoint_and_resumed_run_equals_uninterrupted_run(
    config, finished_run, tmp_path, monkeypatch, owner, method, failing_call, error_type
):
    original, calls = getattr(owner, method), []

    def fail_once(*arguments):
        calls.append(arguments)
        if len(calls) == failing_call:
            raise error_type("injected")
        return original(*arguments)

    monkeypatch.setattr(owner, method, fail_once)
    with pytest.raises(
        (error_type, AltransError), match=r"(?s)injected.*The latest weights are in checkpoint"
    ):
        run_training(config, tmp_path)
    run_training(config, tmp_path, resume=True)
    assert_same_run(tmp_path, finished_run)


def test_second_signal_stops_at_once_and_reports_unsaved_steps(config, tmp_path, monkeypatch, capsys):
    backward = torch.Tensor.backward

    def interrupt_twice(loss):
        if list(tmp_path.glob("checkpoints/*.pt")) and (tmp_path / "armed").exists():
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        if list(tmp_path.glob("checkpoints/*.pt")):
            (tmp_path / "armed").touch()
        backward(loss)

    monkeypatch.setattr(torch.Tensor, "backward", interrupt_twice)
    with pytest.raises(KeyboardInterrupt):
        run_training(config, tmp_path)
    assert read_latest_checkpoint(tmp_path / "checkpoints").number == 1
    assert "The steps after checkpoint 1 were not saved" in capsys.readouterr().out


def test_run_resumes_from_last_complete_checkpoint_after_sigkill_in_any_write(injected_faults, finished_run):
    directory, attempts = injected_faults
    *killed, last = attempts["killed"]
    assert len(killed) > 8
    assert last["exit_code"] == 0, last["stderr"]
    numbers = [attempt["checkpoint"] for attempt in attempts["killed"]]
    assert numbers == sorted(numbers)
    assert len(set(numbers)) > 3
    assert_same_run(directory / "killed", finished_run)


def test_full_disk_is_reported_and_run_resumes(injected_faults, finished_run):
    directory, attempts = injected_faults
    *failed, last = attempts["disk_full"]
    for attempt in failed:
        [line] = attempt["stderr"].splitlines()
        assert line.startswith("altrans: error: the disk is full")
        assert f"checkpoint {attempt['checkpoint']} " in line
        assert line.endswith(f"altrans train --out {directory / 'disk_full'} --resume")
    assert [attempt["checkpoint"] for attempt in failed] == [1, 2]
    assert last["exit_code"] == 0
    assert_same_run(directory / "disk_full", finished_run)


def test_pruning_spares_other_files_and_nan_weights_replace_no_checkpoint(tmp_path):
    (tmp_path / "best.pt").write_text("a user's copy")
    state = RunState("", "{}", {"weight": torch.ones(2)})
    for _ in range(3):
        save_checkpoint(tmp_path, state)
    state.weights["weight"][0] = torch.nan
    with pytest.raises(AltransError, match="NaN"):
        save_checkpoint(tmp_path, state)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["000002.pt", "000003.pt", "best.pt"]
    assert read_latest_checkpoint(tmp_path).number == 3


def test_resume_restores_best_policy_of_checkpoint(config, finished_run, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run")
    (run / "policy" / "weights.safetensors").write_bytes(b"part of a later policy")
    run_training(config, run, resume=True)
    assert_same_run(run, finished_run)


@pytest.mark.parametrize(
    ("overrides", "added_rows", "message"),
    [
        (
            ["seed=1", "convex.epochs=2"],
            {},
            "seed was 0, and is now 1; convex.epochs was 1.0, and is now 2.0",
        ),
        ([], {"pairs.tsv,weight=2": ""}, r"the weight of .*pairs.tsv was 1.0, and is now 2.0"),
        ([], {"pairs.tsv": "He go.\tHe goes.\n"}, "checkpoint: pairs.tsv differs$"),
        ([], {"renamed.tsv": "", "more.tsv": "He go.\tHe goes.\n"}, "checkpoint: more.tsv is new$"),
        ([], {"more.tsv": "He go.\tHe goes.\n"}, "checkpoint: more.tsv is new, pairs.tsv is missing$"),
    ],
)
def test_resume_names_changed_settings_and_data(
    recipe, stopped_run, pairs_file, tmp_path, overrides, added_rows, message
):
    for source, rows in added_rows.items():
        (tmp_path / source.partition(",")[0]).write_text(pairs_file.read_text() + rows)
    options = {"data": [str(tmp_path / source) for source in added_rows]} if added_rows else {}
    with pytest.raises(AltransError, match=message):
        run_training(load_config(recipe, [*OVERRIDES, *overrides], options), stopped_run, resume=True)


def test_locked_directory_is_rejected(recipe, tmp_path):
    with RunDirectory(tmp_path).acquire_lock(), pytest.raises(AltransError, match="in use by another run"):
        run_training(load_config(recipe), tmp_path)


def test_run_warns_about_too_few_held_out_errors(recipe, tmp_path, capsys):
    (valid := tmp_path / "one.tsv").write_text("draft\tcorrection\nHe go.\tHe goes.\n")
    run_training(load_config(recipe, ["warm_start.epochs=0.1"], {"valid": [str(valid)]}), tmp_path / "run")
    assert "Held out: 1 sentence\nOnly 1 known error held out" in capsys.readouterr().out


def test_child_run_extends_parent_actions_and_inherits_licenses(finished_run, tmp_path):
    data = tmp_path / "more.tsv"
    data.write_text("draft\tcorrection\n" + "".join("\t".join(pair) + "\n" for pair in SENTENCE_PAIRS))
    overrides = [
        "rl.epochs=0",
        "actions.min_count=1",
        "warm_start.epochs=300",
        "warm_start.learning_rate=0.01",
    ]
    options = {"from": str(finished_run), "data": [f"{data},terms=commercial"], "held_out": {"share": 0.01}}
    run = run_training(load_config(None, overrides, options), tmp_path / "child")
    child = Manifest.from_directory(run / "policy")
    assert {"a", ","} & set(child.inserts) > set(Manifest.from_directory(finished_run / "policy").inserts)
    licenses = {entry.name: entry.license for entry in child.provenance if entry.role == "data"}
    assert licenses == {"pairs.tsv": "unknown", "more.tsv": "commercial"}


def test_run_holds_little_of_its_corpus_in_memory(recipe, finished_run, tmp_path):
    """`finished_run` has already imported and loaded everything that does not depend on the corpus."""
    data = tmp_path / "large.jsonl"
    with data.open("w") as file:
        for n in range(1000):
            row = {"draft": f"It is very {n}.", "correction": f"It is {n}." * (n % 2), "notes": "x" * 100_000}
            file.write(json.dumps(row) + "\n")
    overrides = ["warm_start.epochs=0.02", "held_out.max_sentences=10"]
    config = load_config(recipe, overrides, {"data": [str(data), f"{data},kind=clean"]})
    tracemalloc.start()
    try:
        run_training(config, tmp_path / "run")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2 * data.stat().st_size / 8
