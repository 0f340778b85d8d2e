import json
import shutil

import numpy as np
import pytest
import torch
from tiny_models import RECORDS, SENTENCE_PAIRS, VOCABULARY, correct_texts, create_policy, train_policy

from altrans.agents.policy import Policy
from altrans.agents.supervised.trainer import compute_action_log_likelihood
from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.models.manifest import VisionConfig
from altrans.models.picture_config import PictureConfig
from altrans.text.actions import DELETE, KEEP, Phrase
from altrans.text.features import collate_windows

DRAFTS, CORRECTIONS = map(list, zip(*SENTENCE_PAIRS, strict=True))
VISION = VisionConfig(config=PictureConfig(), region_count=2, width=4)


def create_batch(policy, texts):
    return policy.network.move_to_device(
        collate_windows([policy.featurizer.encode_windows(text)[0] for text in texts])
    )


def test_a_saved_policy_corrects_its_training_pairs_batched_or_singly(trained_policy):
    policy = Policy.from_directory(trained_policy)
    assert correct_texts(policy, DRAFTS) == CORRECTIONS
    assert [correct_texts(policy, [draft])[0] for draft in DRAFTS] == CORRECTIONS


def test_only_adapters_and_heads_train(encoder):
    policy = create_policy(encoder)
    before = {name: weight.clone() for name, weight in policy.network.named_parameters()}
    train_policy(policy, RECORDS, epochs=100)
    updated = {name for name, weight in policy.network.named_parameters() if not weight.equal(before[name])}
    assert {"encoder.adapters.0.up.weight", "detection.weight", "insert.rows"} <= updated
    assert not any(name.startswith("encoder.base") for name in updated)


def test_padding_changes_nothing_and_each_slot_has_a_distribution(trained_policy):
    policy = Policy.from_directory(trained_policy, dtype=torch.float32)
    alone = policy.network(create_batch(policy, ["Pay 3.50"])).log_probs.exp()
    padded = policy.network(
        create_batch(policy, ["Pay 3.50", "A far longer sentence than the first."])
    ).log_probs.exp()
    assert torch.allclose(alone, padded[:3], atol=1e-5)
    assert torch.allclose(padded.sum(1), torch.ones(len(padded)))
    assert alone[[0, 2], DELETE].tolist() == [0, 0]


def test_supervised_likelihood_equals_the_full_forward_pass(encoder):
    policy = create_policy(encoder)
    batch, actions = create_batch(policy, ["He go"]), torch.tensor([KEEP, len(VOCABULARY) - 1, DELETE])
    expected = policy.network(batch).log_probs[range(3), actions]
    encoded = policy.network.encode_batch(batch)
    log_likelihood, _ = compute_action_log_likelihood(policy.network, encoded, actions, torch.tensor([1, 2]))
    assert torch.allclose(log_likelihood, expected, atol=1e-5)


def test_a_child_with_more_actions_and_vision_starts_as_its_parent(trained_policy, encoder):
    child = create_policy(
        encoder, VOCABULARY.add_phrases([Phrase(False, "on"), Phrase(True, "of")]), vision=VISION
    )
    child.inherit_weights(Policy.from_directory(trained_policy).get_weights())
    assert correct_texts(child, DRAFTS) == CORRECTIONS


def test_the_image_selects_the_edit_and_no_image_means_no_fusion(encoder, tmp_path):
    features = {tmp_path / name: np.eye(2, 4, k, dtype=np.float32) * 3 for name, k in (("a", 0), ("b", 2))}
    expected = ["The dog runs.", "The dogs run."]
    records = [
        Record("The dogs runs.", (text,), picture=path) for text, path in zip(expected, features, strict=True)
    ]
    policy = create_policy(encoder, vision=VISION)
    train_policy(policy, records * 4, images=lambda paths: np.stack([features[path] for path in paths]))
    assert correct_texts(policy, ["The dogs runs."] * 2, list(features.values())) == expected
    [text_only] = policy.create_decoder().predict_texts(["The dogs runs."], [None])
    batched_with_image, _ = policy.create_decoder().predict_texts(
        ["The dogs runs."] * 2, [None, features[tmp_path / "a"]]
    )
    assert text_only.error == pytest.approx(batched_with_image.error, abs=1e-5)


def test_mismatched_weights_are_rejected(encoder):
    with pytest.raises(AltransError, match=r"do not fit.*fusion"):
        create_policy(encoder).set_weights(create_policy(encoder, vision=VISION).get_weights())


def test_a_later_format_is_refused_by_number(trained_policy, tmp_path):
    directory = shutil.copytree(trained_policy, tmp_path / "policy")
    (directory / "policy.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(AltransError, match="format 99"):
        Policy.from_directory(directory)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_unfrozen_layers_train_and_are_saved_with_the_policy(encoder, tmp_path, dtype):
    policy = Policy(create_policy(encoder, unfrozen_layers=1).manifest, dtype=dtype)
    before = {name: weight.clone() for name, weight in policy.network.encoder.base.named_parameters()}
    train_policy(policy, RECORDS, epochs=20)
    updated = [
        name for name, w in policy.network.encoder.base.named_parameters() if not w.equal(before[name])
    ]
    assert updated
    assert all(name.startswith("encoder.layer.1.") for name in updated)
    policy.save_to_directory(tmp_path / "policy")
    name = f"encoder.base.{updated[0]}"
    assert (
        Policy.from_directory(tmp_path / "policy")
        .get_weights()[name]
        .equal(policy.get_weights()[name].half().float())
    )


def test_more_layers_than_the_encoder_has_cannot_be_unfrozen(encoder):
    with pytest.raises(AltransError, match=r"cannot unfreeze 3 layers.*has 2"):
        create_policy(encoder, unfrozen_layers=3)
