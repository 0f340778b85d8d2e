"""Policies, runs and sweeps that earlier releases wrote still open and resume."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import altrans
from altrans.cluster.config import load_config
from altrans.cluster.runs.checkpoints import read_latest_checkpoint
from altrans.cluster.runs.results import Evaluation, Results
from altrans.cluster.train.run_data import load_run_corpus, restore_held_out_records
from altrans.errors import AltransError

FIXTURES = Path(__file__).parents[1] / "fixtures" / "released"


@pytest.fixture(autouse=True)
def _enter_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "released"))
    monkeypatch.setenv("ALTRANS_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize(("run", "version"), [(Path("run_v1"), 1), (Path("run"), 2)])
def test_results_and_checkpoint_are_migrated_on_load(run, version):
    assert json.loads((run / "results.json").read_text())["format"] == version
    assert torch.load(run / "checkpoints" / "000001.pt")["format"] == version
    results = Results.read_json(run / "results.json")
    [evaluation] = results.evaluations
    assert evaluation.progress == pytest.approx(0.34, abs=0.01)
    assert list(map(Evaluation.model_validate, read_latest_checkpoint(run / "checkpoints").evaluations)) == [
        evaluation
    ]
    corpus = load_run_corpus(load_config(run / "config.yaml"))
    originals = {record.origin: record for record in corpus.held_out}
    for record in restore_held_out_records(corpus, results):
        assert originals[record.origin].draft in (record.draft, *record.corrections)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["policy", "run_v1/checkpoints/000001.pt"])
def test_policy_and_checkpoint_export(run_cli, source):
    run_cli("export", source, "--out", "new_export")
    assert altrans.load("new_export").correct(["He is very old."])[0].text == "He is old."


@pytest.mark.slow
@pytest.mark.parametrize("run", [Path("run_v1"), Path("run")])
def test_run_resumes_on_its_stored_held_out_sentences(run_cli, run):
    stored = json.loads((run / "results.json").read_text())
    stored["drafts"][-1] = "My friend look at at the station."  # No error generator would reproduce this.
    (run / "results.json").write_text(json.dumps(stored))
    saved_sentences = read_latest_checkpoint(run / "checkpoints").position["sentences"]
    assert "Resuming from checkpoint 1" in run_cli("train", "--out", run, "--resume")
    results = Results.read_json(run / "results.json")
    assert results.drafts == stored["drafts"]
    assert [item.label for item in results.evaluations] == ["warm start 34%", "warm start 68%", "warm start"]
    assert results.evaluations[-1].metrics["precision"] == 100
    assert read_latest_checkpoint(run / "checkpoints").sentences == pytest.approx(
        3 * saved_sentences, rel=0.1
    )


@pytest.mark.slow
def test_sweep_resumes_its_unfinished_trials(run_cli):
    finished_results = Path("sweep/trials/1-seed0/results.json").read_bytes()
    assert "Running 2 of 3 trials" in run_cli("sweep", "--out", "sweep", "--resume")
    assert Path("sweep/trials/1-seed0/results.json").read_bytes() == finished_results
    assert "Resuming from checkpoint 1" in Path("sweep/trials/2-seed0.log").read_text()
    for name in ("2-seed0", "3-seed0"):
        results = Results.read_json(Path("sweep/trials", name, "results.json"))
        assert results.drafts == json.loads(finished_results)["drafts"]
        assert [item.is_intermediate for item in results.evaluations] == [False, True, False]
        assert Path("sweep/trials", name, "ending.txt").read_text() == "finished"
    stored_config = load_config(FIXTURES / "sweep/trials/2-seed0/config.yaml")
    assert load_config("sweep/trials/2-seed0/config.yaml").rl == stored_config.rl
    assert Path("sweep/best.yaml").exists()


@pytest.mark.slow
def test_original_command_resumes_although_defaults_have_changed(run_cli):
    """The release stored `convex.batch_pieces: 768`, which is no longer the default."""
    Path("original.yaml").write_text("data: [pairs.tsv]\nwarm_start: {epochs: 12}\n")
    with pytest.raises(
        AltransError, match=r"cannot resume run: warm_start\.epochs was 12\.0, and is now 3\.0$"
    ):
        run_cli("train", "original.yaml", "warm_start.epochs=3", "--out", "run", "--resume")
    assert "Resuming from checkpoint 1" in run_cli(
        "train", "original.yaml", "rl.epochs=0", "--out", "run", "--resume"
    )
    assert load_config("run/config.yaml").convex.batch_tokens == 768
