import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from media.pictures_for_tests import save_tiny_dinov2, write_image
from tiny_models import REFERENCE_ONLY_REWARDS, SENTENCE_PAIRS

import altrans.envs  # noqa: F401
from altrans.data.records import Record
from altrans.envs.observations import SLOT_COUNT, decode_observation
from altrans.envs.transition import EditCandidate
from altrans.errors import AltransError
from altrans.models.manifest import Manifest, NetworkConfig
from altrans.text.actions import DELETE
from altrans.text.oracle import derive_actions

ENV_ID = "altrans/WritingEdit-v0"
TWO_ERRORS = Record("He go to to school.", ("He goes to school.",))
EDIT_COST = 0.1


@pytest.fixture(scope="module")
def settings(encoder, tmp_path_factory):
    data = tmp_path_factory.mktemp("data") / "pairs.tsv"
    rows = [f"{draft}\t{correction}\tann\n" for draft, correction in SENTENCE_PAIRS * 2]
    data.write_text("draft\tcorrection\twriter\n" + "".join(rows))
    spy = {"judges": {"spy": {"class": "tiny_models.BrevityJudge", "options": {"scale": 0}}}}
    return {"data": str(data), "encoder": encoder, "rewards": {**REFERENCE_ONLY_REWARDS, "spy": spy}}


@pytest.fixture
def env(settings):
    return gymnasium.make(ENV_ID, render_mode="ansi", **settings)


def derive_action(env, draft, revision):
    action = np.zeros(SLOT_COUNT, np.int64)
    for slot, action_id in derive_actions(draft, revision, env.unwrapped.task.editor.vocabulary).items():
        action[slot] = action_id
    return action


def test_gymnasium_checker_passes(env):
    check_env(env.unwrapped)
    assert env.observation_space.contains(env.reset(seed=0)[0])


def test_seed_reproduces_episode(env):
    def run_episode(seed):
        env.action_space.seed(seed)
        return [env.reset(seed=seed), env.step(env.action_space.sample()), env.reset()]

    assert data_equivalence(run_episode(3), run_episode(3), exact=True)
    assert not data_equivalence(run_episode(3), run_episode(4))


def test_keep_has_zero_reward_and_terminates(env):
    env.reset(options={"record": TWO_ERRORS})
    _, reward, terminated, truncated, _ = env.step(np.zeros(SLOT_COUNT, np.int64))
    assert reward == 0
    assert terminated
    assert not truncated


def test_credit_is_assigned_per_edit(env):
    env.reset(options={"record": TWO_ERRORS})
    action = derive_action(env, TWO_ERRORS.draft, "He goes to to school.")
    action[5] = DELETE
    _, reward, terminated, _, info = env.step(action)
    assert info["text"] == "He goes to to."
    assert not terminated
    assert reward == pytest.approx(1 - 2 * EDIT_COST)
    assert info["credit"][[2, 5]] == pytest.approx([1 - EDIT_COST, -EDIT_COST])
    assert np.count_nonzero(info["credit"]) == 2
    assert info["terms"] == {"grammar": 1, "coherence": 0, "visual": 0, "spy": 0}
    assert env.render() == "He [-go-]{+goes+} to to [-school-]."


def test_reverted_edit_costs_twice_and_max_steps_truncates(env):
    env.reset(options={"record": TWO_ERRORS})
    texts = [TWO_ERRORS.draft, "He goes to to school."] * 2
    steps = [env.step(derive_action(env, texts[n], texts[n + 1])) for n in range(3)]
    assert steps[0][1] + steps[1][1] == pytest.approx(-2 * EDIT_COST)
    assert not any(terminated for _, _, terminated, _, _ in steps)
    assert [truncated for _, _, _, truncated, _ in steps] == [False, False, True]


def test_vector_env_matches_single_env_with_one_judge_call(env, settings):
    records = [Record(draft, (correction,)) for draft, correction in SENTENCE_PAIRS]
    actions = np.stack([derive_action(env, *pair) for pair in SENTENCE_PAIRS])
    batch = gymnasium.make_vec(ENV_ID, len(records), **settings)
    batch.reset(options={"records": records})
    observations, rewards, terminated, _, info = batch.step(actions)
    [call] = batch.task.editor.rewards._judges["spy", "spy"].calls
    assert len(call) == 6
    assert batch.observation_space.contains(observations)
    for n, record in enumerate(records):
        env.reset(options={"record": record})
        observation, reward, done, _, single = env.step(actions[n])
        assert reward == rewards[n]
        assert done == terminated[n]
        assert single["text"] == info["text"][n]
        assert data_equivalence(observation, {name: values[n] for name, values in observations.items()})


def test_episodes_expose_the_unpadded_observation(settings):
    padded, unpadded = (gymnasium.make_vec(ENV_ID, 1, observe=flag, **settings) for flag in (True, False))
    window, image = decode_observation(padded.reset(seed=0)[0], 0)
    assert unpadded.reset(seed=0)[0] == {}
    assert image is None
    np.testing.assert_array_equal(unpadded.episodes[0].window.token_ids, window.token_ids)
    np.testing.assert_array_equal(unpadded.episodes[0].window.options, window.options)


def test_finished_episode_restarts_on_next_step(settings):
    batch = gymnasium.make_vec(ENV_ID, 1, **settings)
    batch.reset(seed=0, options={"records": [TWO_ERRORS]})
    keep = np.zeros((1, SLOT_COUNT), np.int64)
    assert batch.step(keep)[2][0]
    _, _, terminated, _, info = batch.step(keep)
    assert not terminated[0]
    assert info["draft"][0] in dict(SENTENCE_PAIRS)


def test_reset_mask_preserves_other_episodes(settings):
    batch = gymnasium.make_vec(ENV_ID, 2, autoreset_mode="Disabled", **settings)
    batch.reset(seed=0, options={"records": [TWO_ERRORS] * 2})
    _, info = batch.reset(options={"reset_mask": np.array([False, True])})
    assert info["draft"][0] == TWO_ERRORS.draft
    assert info["draft"][1] in dict(SENTENCE_PAIRS)


def test_appraise_matches_step_reward_without_advancing(settings):
    batch = gymnasium.make_vec(ENV_ID, 1, **settings)
    batch.reset(options={"records": [TWO_ERRORS]})
    rewards = batch.appraise(
        [EditCandidate(0, 3, DELETE), EditCandidate(0, 6, DELETE), EditCandidate(0, 0, DELETE)]
    )
    assert rewards == pytest.approx([1 - EDIT_COST, -1 - EDIT_COST, 0])
    assert batch.step(np.zeros((1, SLOT_COUNT), np.int64))[4]["text"][0] == TWO_ERRORS.draft


def test_appraise_uses_current_text(settings):
    batch, actions = gymnasium.make_vec(ENV_ID, 1, **settings), np.zeros((1, SLOT_COUNT), np.int64)
    batch.reset(options={"records": [TWO_ERRORS]})
    [before] = batch.appraise([EditCandidate(0, 3, DELETE)])
    actions[0, 3] = DELETE
    batch.step(actions)
    assert before > 0 > batch.appraise([EditCandidate(0, 3, DELETE)])[0]


@pytest.mark.slow
def test_observation_includes_image_features(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("ALTRANS_CACHE", str(tmp_path))
    pictures = {"encoder": str(save_tiny_dinov2(tmp_path / "encoder"))}
    env = gymnasium.make(ENV_ID, **{**settings, "data": "starter", "pictures": pictures})
    red, blue, none = (
        env.reset(options={"record": Record("A dog.", picture=image)})[0]["picture"]
        for image in (write_image(tmp_path / "r.png", "red"), write_image(tmp_path / "b.png", "blue"), None)
    )
    assert red.shape == (5, 32)
    assert not np.allclose(red, blue)
    assert not none.any()


def test_list_of_seeds_matches_single_environments(env, settings):
    batch = gymnasium.make_vec(ENV_ID, 4, **settings)
    expected = [env.reset(seed=seed)[1]["draft"] for seed in range(4)]
    assert len(set(expected)) > 1
    assert list(batch.reset(seed=[0, 1, 2, 3])[1]["draft"]) == expected
    with pytest.raises(AltransError, match=r"len\(seed\)=1 must equal num_envs=4"):
        batch.reset(seed=[0])


def test_policy_supplies_the_actions_for_unlabeled_text(settings, tmp_path):
    (tmp_path / "essay.txt").write_text("She has cat.")
    Manifest(network=NetworkConfig(encoder=settings["encoder"]), inserts=("a",)).write_to_directory(tmp_path)
    data = str(tmp_path / "essay.txt")
    env = gymnasium.make(ENV_ID, data=data, policy=tmp_path, rewards=REFERENCE_ONLY_REWARDS)
    env.reset(options={"record": Record("She has cat.")})
    assert env.step(derive_action(env, "She has cat.", "She has a cat."))[4]["text"] == "She has a cat."


def test_text_episode_loads_no_image_encoder(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("ALTRANS_CACHE", str(tmp_path))
    monkeypatch.delattr("altrans.models.picture_encoders.load_picture_encoder")
    env = gymnasium.make(ENV_ID, **{**settings, "data": "starter"})
    image = env.reset(options={"record": TWO_ERRORS})[0]["picture"]
    assert image.size > 1
    assert not image.any()


@pytest.mark.slow
def test_default_image_encoder_matches_the_declared_shape(settings, tmp_path):
    env = gymnasium.make(ENV_ID, **{**settings, "data": "starter"})
    record = Record("A dog.", picture=write_image(tmp_path / "red.png", "red"))
    assert env.observation_space.contains(env.reset(options={"record": record})[0])
