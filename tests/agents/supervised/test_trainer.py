import pytest
import torch
from tiny_models import (
    RECORDS,
    SENTENCE_PAIRS,
    VOCABULARY,
    correct_texts,
    create_policy,
    create_sampler,
    train_policy,
)
from transformers import AutoTokenizer, RobertaConfig, RobertaForMaskedLM

from altrans.agents.phase import TrainingProgress
from altrans.agents.policy import Policy
from altrans.agents.supervised.config import SupervisedConfig
from altrans.agents.supervised.trainer import SupervisedTrainer
from altrans.data.records import Record
from altrans.text.actions import ActionVocabulary

DRAFTS, CORRECTIONS = map(list, zip(*SENTENCE_PAIRS, strict=True))
CLEAN_RECORDS = [Record(text, clean=True) for text in CORRECTIONS]


def predict_errors(policy):
    predictions = policy.create_decoder().predict_texts(DRAFTS, [None] * len(DRAFTS))
    return [probability for prediction in predictions for probability in prediction.error]


def collect_drafts(position, worker_count):
    batches = create_sampler(CLEAN_RECORDS).iter_batches(
        10, position, lambda records, _: [record.draft for record in records], worker_count=worker_count
    )
    return list(batches)


def test_prefetching_yields_the_same_batches_also_after_a_resume():
    expected = collect_drafts(TrainingProgress(pool_size=16), worker_count=0)
    assert len(expected) == 70
    assert collect_drafts(TrainingProgress(pool_size=16), worker_count=2) == expected
    assert collect_drafts(TrainingProgress(pool=1, batch=3, pool_size=16), worker_count=2) == expected[19:]


@pytest.mark.slow
@pytest.mark.parametrize("shares_tokenizer", [True, False])
def test_a_student_learns_the_teachers_edits_from_uncorrected_text(
    trained_policy, encoder, tmp_path, shares_tokenizer
):
    if not shares_tokenizer:
        tokenizer = AutoTokenizer.from_pretrained(encoder).train_new_from_iterator(CORRECTIONS * 9, 310)
        tokenizer.save_pretrained(tmp_path)
        RobertaForMaskedLM(RobertaConfig.from_pretrained(encoder)).save_pretrained(tmp_path)
        encoder = str(tmp_path)
    reordered = ActionVocabulary(("on", *VOCABULARY.substitutes), ("of", *VOCABULARY.inserts[::-1]))
    student = create_policy(encoder, reordered)
    train_policy(
        student,
        [Record(text) for text in DRAFTS],
        teacher=Policy.from_directory(trained_policy),
    )
    assert correct_texts(student, DRAFTS) == CORRECTIONS


def test_merging_lora_keeps_the_predictions_and_stops_its_training(encoder, tmp_path):
    policy = create_policy(encoder, lora_rank=4)
    train_policy(policy, RECORDS, epochs=30)
    trained, expected = policy.get_weights(), predict_errors(policy)
    assert trained["encoder.lora.0.up.weight"].any()
    policy.network.encoder.merge_lora()
    assert predict_errors(policy) == pytest.approx(expected, abs=1e-4)
    train_policy(policy, RECORDS, epochs=10)
    assert policy.get_weights()["encoder.lora.0.up.weight"].equal(trained["encoder.lora.0.up.weight"])
    policy.save_to_directory(tmp_path / "policy")
    loaded = Policy.from_directory(tmp_path / "policy", dtype=torch.float32)
    assert predict_errors(loaded) == pytest.approx(predict_errors(policy), abs=0.02)


def test_a_non_finite_gradient_changes_no_weight(encoder):
    policy = create_policy(encoder)
    policy.network.detection.weight.register_hook(lambda gradient: gradient * torch.nan)
    before = policy.get_weights()
    train_policy(policy, RECORDS, epochs=3)
    assert all(weight.equal(before[name]) for name, weight in policy.get_weights().items())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_update_does_not_synchronize_with_the_host(encoder):
    policy = Policy(create_policy(encoder, lora_rank=4).manifest, "cuda")
    config = SupervisedConfig(epochs=400, batch_tokens=200, data_workers=0)
    trainer = SupervisedTrainer(
        policy, create_sampler(RECORDS), None, config, Policy(policy.manifest, "cuda")
    )
    steps = trainer.iter_steps()
    next(steps)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchronizing") as caught:
            next(steps)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.position.updates == 16
    assert sum("called a synchronizing" in str(warning.message) for warning in caught) == 1
