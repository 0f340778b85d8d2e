import pytest
from tiny_models import SENTENCE_PAIRS, correct_texts

from altrans.agents.policy import Policy
from altrans.cluster.config import load_config
from altrans.cluster.train.launch import run_training
from altrans.data.licenses import ProvenanceEntry


@pytest.mark.slow
def test_distilled_policy_learns_from_uncorrected_text_and_inherits_teacher_license(
    trained_policy, recipe, tmp_path
):
    teacher = Policy.from_directory(trained_policy)
    teacher_data = ProvenanceEntry(role="data", name="essays", license="non-commercial")
    teacher.manifest = teacher.manifest.replace_fields(provenance=(teacher_data,))
    teacher.save_to_directory(tmp_path / "teacher")
    drafts, corrections = map(list, zip(*SENTENCE_PAIRS, strict=True))
    (tmp_path / "drafts.txt").write_text("\n\n".join(drafts))
    (tmp_path / "valid.tsv").write_text("draft\tcorrection\nIt are new.\tIt is new.\n")
    options = {
        "teacher": str(tmp_path / "teacher"),
        "unfrozen_layers": 1,
        "data": [f"{tmp_path / 'drafts.txt'},kind=uncorrected"],
        "valid": [str(tmp_path / "valid.tsv")],
        "warm_start": {"epochs": 400, "later_pass_share": 1},
    }
    distilled = Policy.from_directory(
        run_training(load_config(recipe, options=options), tmp_path / "run") / "policy"
    )
    assert correct_texts(distilled, drafts) == corrections
    assert teacher_data in distilled.manifest.provenance
    assert distilled.manifest.unfrozen_layers == 1
    child = load_config(options={"from": str(tmp_path / "run")})
    assert child.rl.learning_rate == load_config(overrides=["unfrozen_layers=1"]).rl.learning_rate < 1e-4
