"""The judge here rewards brevity. Incorrect feedback passes its filter, so only the promotion test can stop it."""

import csv
import itertools
import logging
import random

import pytest
from tiny_models import RECORDS, REFERENCE_ONLY_REWARDS, SENTENCE_PAIRS
from typer.testing import CliRunner

from altrans.checker.checker import Checker
from altrans.checker.server.feedback import Feedback
from altrans.classroom.feedback_filter import filter_feedback
from altrans.classroom.policy_registry import PolicyRegistry
from altrans.classroom.promotion_test import PromotionTest
from altrans.classroom.retraining import CandidateRejectedError, retrain_policy
from altrans.classroom.store import FeedbackStore, StoredFeedback
from altrans.cli import app
from altrans.data.records import Record
from altrans.data.sources import Source
from altrans.errors import AltransError
from altrans.rewards.config import RewardConfig
from altrans.rewards.model import RewardModel

BREVITY_REWARDS = REFERENCE_ONLY_REWARDS | {
    "style": {"judges": {"brevity": {"class": "tiny_models.BrevityJudge"}}}
}
DRAFTS = [
    f"{subject} discuss about the {noun} {adverbial}."
    for subject, noun, adverbial in itertools.product(
        ["We", "They", "You", "The boys", "My friends"],
        ["book", "film", "game", "city", "house", "food"],
        ["today", "at home", "at school", "every day"],
    )
]
random.Random(0).shuffle(DRAFTS)
FEEDBACK_DRAFTS, HELD_OUT_DRAFTS = DRAFTS[:50], DRAFTS[50:]


def correct_draft(draft):
    return draft.replace(" about", "")


def drop_article(draft):
    return draft.replace(" the", "")


def truncate_draft(draft):
    return " ".join(draft.split()[:-2]) + "."


def create_rewrite(draft, suggestion, offered=None):
    return Feedback(writer="Ana", verdict="rewrite", draft=draft, suggestion=suggestion, offered=offered)


def write_csv(path, pairs):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("draft", "correction"), *pairs])
    return str(path)


def run_retrain_command(classroom, *arguments):
    command = ["retrain", *map(str, arguments), "--classroom", str(classroom)]
    return CliRunner().invoke(app, command, catch_exceptions=False).output


def retrain_on_rewrites(classroom, policy, rewrite_functions):
    pairs = zip(FEEDBACK_DRAFTS, itertools.cycle(rewrite_functions))
    FeedbackStore(classroom).add_feedback(
        [create_rewrite(draft, function(draft)) for draft, function in pairs]
    )
    config = classroom / "config.yaml"
    config.write_text(
        f"{{rewards: {BREVITY_REWARDS}, warm_start: {{epochs: 20, learning_rate: 0.01, batch_pieces: 200}}}}"
    )
    valid = write_csv(
        classroom / "valid.csv", [(draft, correct_draft(draft)) for draft in HELD_OUT_DRAFTS] + SENTENCE_PAIRS
    )
    data = write_csv(classroom / "data.csv", SENTENCE_PAIRS)
    return run_retrain_command(classroom, config, "--valid", valid, "--data", data, "--policy", policy)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rewrite_functions",
    [[correct_draft], [correct_draft] * 4 + [drop_article]],
    ids=["correct", "20% incorrect"],
)
def test_useful_feedback_is_promoted_and_can_be_rolled_back(rewrite_functions, trained_export, tmp_path):
    registry, drafts = PolicyRegistry(tmp_path, trained_export), ["He go home.", *HELD_OUT_DRAFTS[:5]]
    assert "Promoted" in retrain_on_rewrites(tmp_path, trained_export, rewrite_functions)
    corrected = [result.text for result in Checker(registry.get_current_policy()).correct(drafts)]
    assert corrected == ["He goes home.", *map(correct_draft, HELD_OUT_DRAFTS[:5])]
    assert Checker(trained_export).version in run_retrain_command(
        tmp_path, "--rollback", "--policy", trained_export
    )
    assert registry.get_current_policy() == trained_export
    with pytest.raises(AltransError, match="nothing to roll back"):
        run_retrain_command(tmp_path, "--rollback", "--policy", trained_export)


@pytest.mark.slow
def test_vandalism_that_passes_the_filter_is_not_promoted(trained_export, tmp_path):
    output = retrain_on_rewrites(tmp_path, trained_export, [truncate_draft])
    assert "Kept 50" in output
    assert "Not promoted" in output
    assert PolicyRegistry(tmp_path, trained_export).get_current_policy() == trained_export


@pytest.mark.slow
def test_corrupted_rows_are_not_trained_on_and_an_equal_candidate_is_rejected(
    trained_export, trained_policy, tmp_path, caplog
):
    caplog.set_level(logging.INFO)
    registry, training_records = PolicyRegistry(tmp_path, trained_export), []
    fields = {"writer": "a" * 32, "received": "2026-01-01T00:00:00Z"}
    draft = "It is very very hot and so so dry."
    feedback = [
        StoredFeedback(verdict="rewrite", draft="They was happy.", suggestion="They was ok.", **fields),
        StoredFeedback(
            verdict="reject",
            draft=draft,
            offered="It is quite very hot and so dry.",
            suggestion="It is very very hot and so dry.",
            **fields,
        ),
    ]
    reward_model = RewardModel(RewardConfig(BREVITY_REWARDS))
    assert len(filter_feedback(feedback, Checker(trained_export), reward_model)) == 2

    def copy_parent(records, tuning_records, parent, run_directory):
        training_records.extend(records)
        run_directory.symlink_to(trained_policy)
        return True

    promotion_test = PromotionTest([Record("It rain.", ("It rains.",))], RECORDS)
    with pytest.raises(CandidateRejectedError, match="not significantly better"):
        retrain_policy(
            feedback,
            registry,
            promotion_test,
            reward_model,
            load_checker=Checker,
            train_candidate=copy_parent,
        )
    assert [record.draft for record in training_records] == ["They was happy."]
    assert "Skipped 1 row " in caplog.text
    assert registry.get_current_policy() == trained_export


@pytest.mark.slow
def test_suggestion_must_beat_the_draft_and_the_policy(trained_export):
    feedback = [
        create_rewrite("The sun is hot.", "The sun is very hot."),
        create_rewrite("He go home.", "He go home."),
        create_rewrite("She has cat.", "She has it.", offered="She has."),
        create_rewrite("We went to to school.", "We went t to school.", offered="We went to to to school."),
        *[create_rewrite("They was happy.", "They was sad.")] * 3,
        create_rewrite("They was happy.", "They was ok."),
    ]
    records = filter_feedback(feedback, Checker(trained_export), RewardModel(RewardConfig(BREVITY_REWARDS)))
    assert records == [Record("They was happy.", ("They was ok.",))]


def test_test_half_is_disjoint_from_the_tuning_half_and_the_training_data(tmp_path):
    pairs = [(draft, correct_draft(draft)) for draft in HELD_OUT_DRAFTS]
    valid, data = (
        Source(path=write_csv(tmp_path / "valid.csv", pairs)),
        Source(path=write_csv(tmp_path / "data.csv", pairs[:10])),
    )
    promotion_test = PromotionTest.from_sources([valid], [data])
    records = promotion_test.tuning_records + promotion_test.test_records
    assert sorted(record.draft for record in records) == sorted(HELD_OUT_DRAFTS[10:])
    assert len(promotion_test.test_records) == 30
    with pytest.raises(AltransError, match="too small"):
        PromotionTest.from_sources([data], [])


def test_retrain_requires_valid_data_and_a_writable_classroom(tmp_path):
    with pytest.raises(AltransError, match="needs --valid"):
        run_retrain_command(tmp_path)
    path = write_csv(tmp_path / "valid.csv", SENTENCE_PAIRS)
    with pytest.raises(OSError, match="cannot write to the classroom directory"):
        run_retrain_command(path, "--valid", path)
