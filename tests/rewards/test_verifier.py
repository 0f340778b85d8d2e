import json
import shutil

import pytest
from typer.testing import CliRunner

import altrans
from altrans.cli import app
from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.rewards.fluency import CausalLanguageJudge, MaskedLanguageJudge
from altrans.rewards.judge import Revision
from altrans.rewards.verifier import VerifierJudge

pytestmark = pytest.mark.slow


def write_essays(directory, name="essays.tsv"):
    """References that agree with the tiny policy on "go" and disagree on "was"."""
    pairs = [("He go home.", "He goes home."), ("They was happy.", "They was happy.")]
    rows = [f"{draft} {n}\t{correction} {n}\n" for n in range(60) for draft, correction in pairs]
    (directory / name).write_text("draft\tcorrection\n" + "".join(rows))
    return str(directory / name)


def train_verifier(data, proposer, output_path):
    arguments = ["verifier", data, "--proposer", str(proposer), "--out", str(output_path), "--epochs", "60"]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_verifier_learns_which_proposals_match_references(trained_policy, tmp_path):
    output_path = tmp_path / "verifier.safetensors"
    train_verifier(write_essays(tmp_path), trained_policy, output_path)
    judges = {"verifier": {"options": {"model": str(output_path)}}, "masked_lm": {"weight": 0}}
    rewards = {"grammar": {"judges": judges}, "coherence": {"weight": 0}, "visual": {"weight": 0}}
    accepted, rejected = altrans.score(
        ["He go home. 7", "They was happy. 7"], ["He goes home. 7", "They were happy. 7"], rewards=rewards
    )
    assert accepted.total > 1
    assert rejected.total < -1
    assert VerifierJudge(output_path).terms == "unknown"
    with pytest.raises(AltransError, match="already exists"):
        train_verifier(write_essays(tmp_path), trained_policy, output_path)


def test_calibration_follows_reference_corrections(trained_policy, encoder, tmp_path):
    output_path, rows = (
        tmp_path / "calibration.json",
        [("However it rains.",) * 2, ("He go home.", "He goes home.")],
    )
    lines = (f"{draft} {n}\t{correction} {n}\n" for n in range(40) for draft, correction in rows)
    (data := tmp_path / "essays.tsv").write_text("draft\tcorrection\n" + "".join(lines))
    arguments = ["calibrate", data, "--proposer", trained_policy, "--out", output_path, "--model", encoder]
    CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    judge = MaskedLanguageJudge(encoder, str(output_path))
    accepted, rejected = judge(
        [Revision(Record(rows[1][0]), rows[1][1]), Revision(Record(rows[0][0]), "However, it rains.")]
    )
    assert accepted > rejected + 1
    assert judge.terms == "unknown"
    with pytest.raises(AltransError, match="was fitted for masked_lm"):
        CausalLanguageJudge(calibration=str(output_path))
    with pytest.raises(AltransError, match="is damaged"):
        MaskedLanguageJudge(encoder, str(data))


def test_proposer_training_data_is_rejected(trained_policy, tmp_path):
    proposer = shutil.copytree(trained_policy, tmp_path / "proposer")
    manifest = json.loads((proposer / "policy.json").read_text())
    manifest["ancestry"] = [{"role": "data", "name": "essays.tsv", "terms": "unknown"}]
    (proposer / "policy.json").write_text(json.dumps(manifest))
    with pytest.raises(AltransError, match=r"trained on essays\.tsv"):
        train_verifier(write_essays(tmp_path), proposer, tmp_path / "verifier")


def test_other_safetensors_file_is_rejected(trained_policy):
    with pytest.raises(AltransError, match="not an edit verifier"):
        VerifierJudge(trained_policy / "weights.safetensors")
