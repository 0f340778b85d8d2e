"""Model selection by other metrics than F0.5, and the diagnosis of ineffective judges."""

import pytest

from altrans.cluster.config import load_config
from altrans.cluster.reporting.progress import build_judge_rows
from altrans.cluster.runs.results import Evaluation, Results
from altrans.cluster.train.evaluator import Evaluator, revert_preferred_edits
from altrans.cluster.train.judge_checks import accumulate_statistics, diagnose_judges
from altrans.cluster.train.launch import run_training
from altrans.cluster.train.policy_init import create_preference_model
from altrans.cluster.train.run_data import load_run_corpus
from altrans.cluster.train.selection import is_new_best
from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.text.edits import EditedText, TextEdit


def create_config(source="kids", replacement="children", overrides=(), **judge_fields):
    judge = {
        "class": "recording_judge.ReplacementJudge",
        "options": {"source": source, "replacement": replacement},
    }
    return load_config(
        None, overrides, {"rewards": {"style": {"weight": 2, "judges": {"words": judge | judge_fields}}}}
    )


def apply_replacements(draft, *pairs):
    """A decoder output, with one edit for each (old, new) pair."""
    output = EditedText.from_draft(draft)
    for old, new in pairs:
        output = output.apply_edit(TextEdit(start := output.text.index(old), start + len(old), new))
    return output


@pytest.mark.parametrize(
    ("style", "draft", "correction", "edits", "expected"),
    [
        (
            ("kids", "children"),
            "The kids is here.",
            "The kids are here.",
            [("kids", "children"), (" is", " are"), ("here", "her")],
            "The kids are her.",
        ),
        (("kids", "children"), "Two kids.", "Two children.", [("kids", "children")], "Two children."),
        (
            ("happy", "glad"),
            "He is very happy.",
            "He is happy.",
            [("very ", ""), ("happy", "glad")],
            "He is happy.",
        ),
        (
            ("in order to", "so as to"),
            "I eat in order to live.",
            "I eat in order to live.",
            [("in", "so"), ("order", "as")],
            "I eat in order to live.",
        ),
    ],
    ids=["among_other_edits", "gold_edit", "beside_gold_edit", "two_actions"],
)
def test_only_preferred_false_positives_are_reverted(style, draft, correction, edits, expected):
    preferences = create_preference_model(create_config(*style))
    outputs = [apply_replacements(draft, *edits)]
    assert revert_preferred_edits([Record(draft, (correction,))], outputs, preferences) == [expected]


def test_threshold_is_lowered_for_preferred_edits_only_while_f_half_holds():
    config, records = (
        create_config(),
        [Record(f"The {n} kids is here.", (f"The {n} kids are here.",)) for n in range(40)],
    )

    def correct(threshold):
        grammar_edits = [(" is", " are"), *[("here", "hear")] * (threshold <= 0.3)]
        return [
            apply_replacements(
                record.draft, *grammar_edits, *[("kids", "children")] * (threshold <= 0.4 - n % 2 / 5)
            )
            for n, record in enumerate(records)
        ]

    evaluation = Evaluator(records, None).evaluate_policy(
        correct, 0.5, config, create_preference_model(config), None
    )
    assert evaluation.metrics["threshold"] == 0.4
    assert evaluation.metrics["f_half"] == 100
    assert evaluation.metrics["preference"] == 2


def create_evaluation(phase, correct_count, preference, size=100, **fields):
    revisions = ["He goes."] * correct_count + ["He gone."] * (size - correct_count)
    metrics = {"f_half": 100 * correct_count / size, "preference": preference}
    return Evaluation(phase=phase, label=phase, metrics=metrics, revisions=revisions, **fields)


@pytest.mark.parametrize(
    ("candidate", "overrides", "expected"),
    [
        (create_evaluation("rl", 78, 1.0), [], True),
        (create_evaluation("rl", 60, 1.0), [], False),
        (create_evaluation("rl", 78, 1.0), ["selection.max_f_half_drop=1"], False),
        (create_evaluation("rl", 60, 1.0), ["selection.max_f_half_drop=25"], True),
        (create_evaluation("rl", 90, 0.0), [], False),
        (create_evaluation("rl", 80, 1.0, is_diverged=True), [], False),
        (create_evaluation("rl", 78, 1.0), ["selection.metric=f_half"], False),
        (create_evaluation("warm_start", 90, 0.0), [], True),
    ],
)
def test_preference_selects_policy_under_limit_on_f_half(candidate, overrides, expected):
    results = Results.from_records("", [Record("He go.", ("He goes.",))] * 100)
    results.evaluations.append(create_evaluation("start", 80, 0.1, is_selected=True))
    assert is_new_best(candidate, results, create_config(overrides=overrides)) == expected


@pytest.mark.parametrize(
    ("sentence_count", "preference", "expected"), [(100, 0.5, True), (100, 0.1, False), (200, 0.5, False)]
)
def test_small_sample_keeps_the_last_checkpoint_that_beats_the_start(sentence_count, preference, expected):
    results = Results.from_records("", [Record("He go.")] * sentence_count)

    def create_unlabeled(phase, score, **fields):
        revisions = ["He go."] * sentence_count
        return Evaluation(
            phase=phase, label=phase, metrics={"preference": score}, revisions=revisions, **fields
        )

    results.evaluations.extend(
        [create_unlabeled("start", 0.1), create_unlabeled("rl", 0.6, is_selected=True)]
    )
    assert is_new_best(create_unlabeled("rl", preference), results, create_config()) == expected


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        ("reward/gramar", "did you mean 'reward/grammar'"),
        ("preference", "not measured"),
        ("absent.f", "cannot import"),
    ],
)
def test_unusable_metric_is_rejected_before_training(tmp_path, metric, cause):
    with pytest.raises(AltransError, match=cause):
        run_training(load_config(None, [f"selection.metric={metric}"]), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_function_selects_policy_without_corrected_held_out_data(recipe, tmp_path):
    """The function prefers long revisions, so it selects an early policy, which has not yet learned to delete."""
    (valid := tmp_path / "valid.tsv").write_text(
        "draft\nWe are very late.\nYou are very old.\nIt is very hot.\n"
    )
    overrides = [
        "selection.metric=recording_judge.measure_lengths",
        "warm_start.evaluations=60",
        "warm_start.epochs=5",
    ]
    run = run_training(load_config(recipe, overrides, {"valid": [str(valid)]}), tmp_path / "run")
    results = Results.read_json(run / "results.json")
    objectives = [evaluation.metrics["objective"] for evaluation in results.evaluations]
    assert results.best_evaluation.metrics["objective"] == max(objectives) > objectives[-1]


@pytest.mark.parametrize(
    ("judge_fields", "overrides", "score_sum", "cause"),
    [
        ({}, [], 0, "actions.substitutes"),
        ({}, [], -1, "only as a penalty"),
        ({}, ["rl.exploration=0"], 0, "rl.exploration > 0"),
        ({"preference": False}, [], 0, "preference=true"),
        ({"preference": False}, [], -1, None),
    ],
)
def test_judge_that_rewards_nothing_is_named_with_likely_cause(
    pairs_file, judge_fields, overrides, score_sum, cause
):
    """The reference, meaning, facts and visual judges reward nothing here either, which is no fault."""
    config = create_config(overrides=[*overrides, f'data=["{pairs_file},kind=uncorrected"]'], **judge_fields)
    results = Results.from_records("", [])
    metrics = {
        "judge_scored/style.words": 5,
        "judge_score_sum/style.words": score_sum,
        "judge_rewarded/grammar.masked_lm": 1,
    }
    accumulate_statistics(results.judge_statistics, metrics, episode_count=16)
    warnings = diagnose_judges(results, config.rewards, config, load_run_corpus(config), is_final=False)
    assert list(warnings) == (["style.words"] if cause else [])
    assert all("none of 80 edits" in warning and cause in warning for warning in warnings.values())


def test_judge_table_matches_manual_calculation():
    results = Results.from_records("", [])
    for phase, reward in (("start", 0.0), ("rl", 0.5), ("rl", 1.5)):
        results.evaluations.append(
            Evaluation(phase=phase, label="", metrics={"judge_reward/a.b": reward}, revisions=[])
        )
    results.judge_statistics["a.b"] = {"scored": 4, "rewarded": 1, "score_sum": 4, "score_squares": 16}
    assert build_judge_rows(results)[1] == ["a.b", "4", "25%", "+1.00 ± 1.73", "+0.000 -> +1.500"]


def test_preference_judge_raises_default_learning_rate_unless_encoder_is_unfrozen():
    assert create_config().rl.learning_rate == 5e-4
    assert create_config(preference=False).rl.learning_rate == 2e-4
    assert create_config(overrides=["unfrozen_layers=1"]).rl.learning_rate == 2e-5
