"""A text-only policy gains an aligner, from images whose color determines the animal but not the count."""

import json
import math
import random

import numpy as np
import pytest
import torch
from media.pictures_for_tests import write_image
from rich.console import Console
from tiny_models import REFERENCE_ONLY_REWARDS, SENTENCE_PAIRS, correct_texts, save_siglip

import altrans
from altrans.agents.aligner.losses import compute_contrastive_loss
from altrans.agents.export.exporter import export_policy
from altrans.agents.policy import Policy, read_weights
from altrans.agents.rl.actor import Actor
from altrans.agents.rl.config import RLConfig
from altrans.agents.supervised.examples import make_examples
from altrans.checker.runtime import OnnxNetwork
from altrans.cluster.config import load_config
from altrans.cluster.train.launch import run_training
from altrans.cluster.train.policy_init import build_initial_policy
from altrans.data.corpus import load_corpus
from altrans.data.records import Record
from altrans.envs.transition import TransitionModel
from altrans.errors import AltransError
from altrans.models.aligner.lexicon import PADDING_ID
from altrans.models.aligner.network import gather_neighbors
from altrans.models.aligner.visual_edits import build_aligner_input
from altrans.models.manifest import WEIGHTS_FILE, Manifest
from altrans.models.picture_config import PictureConfig
from altrans.models.picture_encoders import load_picture_encoder
from altrans.models.picture_features import PictureFeatures
from altrans.rewards.config import RewardConfig
from altrans.rewards.judge import Revision
from altrans.rewards.model import RewardModel
from altrans.rewards.visual import PictureMatchJudge
from altrans.text.actions import KEEP
from altrans.text.alignment import split_word_texts
from altrans.text.features import collate_windows
from altrans.text.rendering import revise_text

pytestmark = pytest.mark.slow

ANIMALS = {"red": "a dog", "green": "a cat", "blue": "an elephant"}
DRAFTS = [draft for draft, _ in SENTENCE_PAIRS]


def write_captions(directory, animals, image_count):
    directory.mkdir()
    rng, images, annotations = random.Random(0), [], []
    for color, animal in animals.items():
        for seed in range(image_count):
            plural = f"{rng.choice(['two', 'three', 'four'])} {animal.split()[1]}s"
            name = write_image(directory / f"{color}{seed}.png", color, seed).name
            images.append({"id": name, "file_name": name})
            captions = f"She has {animal}.", f"She has {plural}.", f"I see {plural}."
            annotations += [{"image_id": name, "caption": caption} for caption in captions]
    (directory / "captions.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return [f"{directory / 'captions.json'},terms=commercial"]


@pytest.fixture(scope="module")
def image_config(module_directory, encoder):
    return PictureConfig(encoder=f"siglip:{save_siglip(module_directory / 'siglip', encoder)}")


@pytest.fixture(scope="module")
def visual_policy(module_directory, image_config, trained_policy):
    options = {
        "from": str(trained_policy),
        "data": write_captions(module_directory / "data", ANIMALS, 30),
        "pictures": image_config.model_dump(),
        "held_out": {"share": 0.3, "max_sentences": 10},
        "aligner": {"epochs": 60, "batch_pictures": 16, "learning_rate": 0.01},
    }
    run_training(load_config("shipped_sight", options=options), module_directory / "run")
    return module_directory / "run" / "policy"


@pytest.fixture(scope="module")
def image_paths(module_directory):
    return [write_image(module_directory / f"new-{color}.png", color, seed=99) for color in ANIMALS]


def create_child_policy(parent, data, **options):
    config = load_config(options={"from": str(parent), "data": data, **options})
    corpus = load_corpus(config.data)
    return build_initial_policy(config, corpus, corpus.create_error_maker(), Console(quiet=True))


def test_text_weights_equal_the_parents(visual_policy, trained_policy):
    weights, parent_weights = read_weights(visual_policy), read_weights(trained_policy)
    assert all(weights[name].equal(weight) for name, weight in parent_weights.items())
    assert all(name.startswith("aligner.") for name in weights.keys() - parent_weights.keys())
    manifest, parent = Manifest.from_directory(visual_policy), Manifest.from_directory(trained_policy)
    assert manifest.replace_fields(vision=None, provenance=()) == parent
    assert {entry.name for entry in manifest.provenance} == {"captions.json", "siglip"}


def test_category_that_the_image_does_not_determine_is_never_edited(visual_policy):
    spec = Manifest.from_directory(visual_policy).aligner
    assert "count" not in spec.kinds
    assert spec.held_out["restored/object"] > 2 * spec.held_out["restored_shuffled/object"]


def test_checker_corrects_with_attention_and_builds_the_image_encoder_lazily(
    visual_policy, trained_export, image_paths, module_directory
):
    checker = altrans.load(visual_policy)
    assert checker.correct(DRAFTS) == altrans.load(trained_export).correct(DRAFTS)
    assert not list(module_directory.rglob("picture*.onnx"))

    results = checker.correct(["She has a cat."] * 4 + ["He go home."], [*image_paths, None, image_paths[0]])
    mismatches = [[edit for edit in result.edits if edit.kind == "picture"] for result in results]
    # The overfitted text heads may insert "a" after "has" in a later pass, which joins the visual edit.
    replacements = [[edit.replacement.removeprefix(" a ") for edit in edits] for edits in mismatches]
    assert replacements == [["dog"], [], ["an elephant"], [], []]
    assert results[4].text == "He goes home."
    [edit] = mismatches[2]
    text_only, with_image = checker.predict_error_probabilities(
        ["She has a cat."] * 2, [None, image_paths[2]]
    )
    assert text_only[3][2] < 0.5 < with_image[3][2]

    attention_map = checker.attention("She has a cat.", image_paths[2], edit)
    assert attention_map.shape == (2, 2)
    assert attention_map.sum() == pytest.approx(1)
    assert 0 <= attention_map.min() < attention_map.max()
    with pytest.raises(AltransError, match="'goes' names nothing"):
        checker.attention("He go home.", image_paths[0], results[4].edits[0])


def test_match_judge_rewards_the_correct_word_and_not_keyword_stuffing(visual_policy, image_paths):
    judge = PictureMatchJudge(aligner=visual_policy / WEIGHTS_FILE)
    record = Record("She has a cat.", picture=image_paths[0])
    texts = "She has a dog.", "dog dogs", "She has a cat and a dog.", "She has cats."
    correct, listed, added, inflected = judge([Revision(record, text) for text in texts])
    assert correct > 1 + max(listed, added)
    assert inflected == 0
    assert judge([Revision(Record("She has a dog.", picture=image_paths[0]), record.draft)])[0] < -1
    assert judge.terms == "commercial"


def test_visual_reward_alone_raises_the_probability_of_the_correct_word(
    visual_policy, image_paths, image_config
):
    policy, features = (
        Policy.from_directory(visual_policy, dtype=torch.float32),
        PictureFeatures(image_config),
    )
    vocabulary, network = policy.manifest.vocabulary, policy.network
    visual = {"judges": {"match": {"options": {"aligner": str(visual_policy / WEIGHTS_FILE)}}}}
    rewards = RewardModel(
        RewardConfig({"grammar": {"weight": 0}, "coherence": {"weight": 0}, "visual": visual})
    )
    batch = network.move_to_device(
        collate_windows(policy.featurizer.encode_windows("She has a cat."), list(features(image_paths[:1])))
    )
    network.aligner.suspicion.data -= 2
    before = network(batch).log_probs.exp()
    assert torch.allclose(before.sum(1), torch.ones(len(before)))
    editor = TransitionModel(policy.featurizer, vocabulary, rewards, features, image_shape=features.shape)
    actor = Actor(policy, policy.get_weights(), editor, RLConfig(min_probability=1e-3))
    gradient = actor.rollout([Record("She has a cat.", picture=image_paths[0])], seed=0).lesson.flat
    policy.set_flat_weights(policy.get_flat_weights() - 0.01 * gradient / np.linalg.norm(gradient))
    dog = vocabulary.visual_ids["dog"]
    assert network(batch).log_probs.exp()[4, dog] > before[4, dog]


def test_unfrozen_image_encoder_trains_and_is_exported(
    visual_policy, image_paths, module_directory, image_config
):
    data = [str(module_directory / "data" / "captions.json")]
    policy = create_child_policy(visual_policy, data, unfrozen_picture_layers=1, aligner={"epochs": 0})
    frozen, pixels = (
        PictureFeatures(image_config)(image_paths[2:]),
        policy.create_image_source()(image_paths[2:]),
    )
    assert correct_texts(policy, ["She has a cat."], list(pixels))[0].endswith(" an elephant.")

    visual = {"judges": {"match": {"options": {"aligner": str(visual_policy / WEIGHTS_FILE)}}}}
    rewards = RewardModel(RewardConfig(REFERENCE_ONLY_REWARDS | {"visual": visual}))
    arguments = policy.featurizer, policy.manifest.vocabulary, rewards, policy.create_image_source()
    actor = Actor(
        policy, policy.get_weights(), TransitionModel(*arguments, None, policy.image_shape), RLConfig()
    )
    records = [Record("She has a cat.", picture=image_paths[2]), Record("He go home.")]
    gradient, before = actor.rollout(records, seed=0).lesson.flat, policy.get_weights()
    policy.set_flat_weights(policy.get_flat_weights() - 0.02 * np.sign(gradient))
    changed = {name for name, weight in policy.get_weights().items() if not weight.equal(before[name])}
    assert any(name.startswith("eye.") for name in changed)
    assert all(".layers.0." in name for name in before if name.startswith("eye."))

    policy.save_to_directory(module_directory / "unfrozen")
    export_policy(
        module_directory / "unfrozen",
        module_directory / "unfrozen-export",
        "fp32",
        include_image_encoder=False,
    )
    exported = OnnxNetwork(module_directory / "unfrozen-export", policy.manifest).encode_image(image_paths[2])
    network = Policy.from_directory(module_directory / "unfrozen", dtype=torch.float32).network
    trained = network.encode_images(
        network.move_to_device(collate_windows(policy.featurizer.encode_windows("A cat."), list(pixels)))
    )
    assert exported == pytest.approx(trained.images[0].detach().numpy(), abs=1e-3)
    assert np.abs(exported - frozen[0]).max() > 0.2
    assert create_child_policy(module_directory / "unfrozen", data).manifest.vision == policy.manifest.vision


def test_warm_start_examples_exclude_visual_edits(visual_policy, image_paths):
    policy = Policy.from_directory(visual_policy)
    record = Record("She has an elephant.", ("She has a dog.",), picture=image_paths[0])
    [example] = make_examples(
        record, policy.featurizer, policy.manifest.vocabulary, 0, np.random.default_rng(0)
    )
    assert set(example.actions) == {KEEP}
    assert policy.featurizer.tokenizer.decode(example.window.token_ids.tolist()).strip() == "She has a dog."


@pytest.mark.parametrize(
    ("draft", "word", "revision"),
    [
        ("An owl.", "cat", "A cat."),
        ("A CAT.", "owl", "AN OWL."),
        ("An owl.", "uniform", "A uniform."),
        ("The cat.", "owl", "The owl."),
    ],
)
def test_article_agrees_with_the_replacement_word(visual_policy, draft, word, revision):
    vocabulary = Manifest.from_directory(visual_policy).vocabulary
    assert revise_text(draft, {2: vocabulary.visual_ids[word]}, vocabulary) == revision


def test_child_extends_its_parents_lexicon_with_substituted_words(
    visual_policy, module_directory, image_paths, image_config
):
    rows = [
        {"draft": "She has a quark.", "correction": "She has a gluon.", "picture": f"data/red{n}.png"}
        for n in range(20)
    ]
    (module_directory / "custom.jsonl").write_text("\n".join(map(json.dumps, rows)))
    child = create_child_policy(
        visual_policy, [str(module_directory / "custom.jsonl")], aligner={"epochs": 1, "learning_rate": 1e-6}
    )
    assert child.manifest.vocabulary.visual_words[-2:] == ("gluon", "quark")
    assert child.manifest.aligner.license == "unknown"
    assert correct_texts(child, ["She has a cat."], list(PictureFeatures(image_config)(image_paths[2:])))[
        0
    ].endswith(" an elephant.")


def test_aligner_or_all_vision_can_be_disabled(visual_policy, module_directory, image_config):
    data, other = [str(module_directory / "data" / "captions.json")], image_config.model_dump() | {"grid": 1}
    fusion_only = create_child_policy(visual_policy, data, pictures=other, aligner={"epochs": 0})
    assert fusion_only.network.aligner is None
    assert fusion_only.network.fusion
    fusion_only.save_to_directory(module_directory / "plain")
    assert create_child_policy(module_directory / "plain", data).network.fusion
    assert create_child_policy(visual_policy, data, blind=True).manifest.vision is None


def test_siglip_rows_are_the_pooled_embedding_and_distinct_cells(image_config):
    encoder, pixels = load_picture_encoder(image_config), torch.rand(1, 3, 224, 224)
    [rows] = encoder(pixels)
    pooled = encoder.network(pixel_values=2 * pixels - 1).pooler_output
    assert torch.allclose(rows[0], torch.nn.functional.layer_norm(pooled[0], (32,)), atol=1e-4)
    assert torch.cdist(rows, rows).triu(1).gt(0.01).sum() == 10


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("I can see a cat on the beach.", ["cat", "beach"]),
        ("There isn’t a cat, but there is a dog.", ["dog"]),
        ("We go to the park by car every Sunday.", []),
    ],
)
def test_only_words_asserted_to_be_in_the_image_are_scored(visual_policy, sentence, expected):
    words = split_word_texts(sentence)
    inputs = build_aligner_input(
        Manifest.from_directory(visual_policy).aligner, [words], np.ones((1, 1, 1), np.float32)
    )
    assert [words[position] for position in inputs.places] == expected


def test_neighbors_exclude_the_word_and_other_sentences():
    neighbors = gather_neighbors(torch.tensor([5, 6, 7, 8]), torch.tensor([0, 0, 0, 1]))
    assert [row[row != PADDING_ID].tolist() for row in neighbors] == [[6, 7], [5, 7], [5, 6], []]


def test_momentum_distillation_softens_the_contrastive_target():
    similarity = torch.tensor([[0.07 * math.log(3), 0.0]])  # Probabilities of 3/4 and 1/4.
    expected = -(0.8 * math.log(0.75) + 0.2 * math.log(0.25))
    assert compute_contrastive_loss(similarity, torch.zeros(1, 2)).item() == pytest.approx(expected)
