"""Check a GPU against the CPU, and time the warm start, the judges, evaluation and RL on it.

It needs no network: by default it builds the real architectures with random weights, and reads the starter corpus.
That corpus is so small that caches flatter it, so give `--data` for figures to report. Ends with one line of JSON.
"""

import argparse
import importlib.util
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import joblib
import numpy as np
import torch
import transformers

from altrans.agents.phase import TrainingProgress
from altrans.agents.policy import Policy
from altrans.agents.rl.actor import Actor
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.global_weights import GlobalWeights
from altrans.agents.sampler import WeightedSampler
from altrans.agents.supervised.config import SupervisedConfig
from altrans.agents.supervised.trainer import SupervisedTrainer
from altrans.data.corpus import load_corpus
from altrans.data.corruption import ErrorMaker
from altrans.data.records import Record
from altrans.data.sources import Source
from altrans.data.vocabulary import learn_corpus_vocabulary
from altrans.envs.transition import TransitionModel
from altrans.models.device import scale_batch_size
from altrans.models.manifest import Manifest, NetworkConfig, find_policy
from altrans.rewards.config import RewardConfig
from altrans.rewards.judge import Revision
from altrans.rewards.model import RewardModel
from altrans.text.features import collate_windows

RELEASED_BATCH_TOKENS, RELEASED_EPISODES = 768, 16
GPU_EPISODES = 128
SEQUENCE_LENGTH = 24
MAX_DIFFERENCE = {"policy": 0.01, "judges": 0.15}
"""Mean absolute differences from the CPU that bf16 rounding explains: of probabilities, and of scores."""

Metrics = dict[str, float]


@dataclass
class Workload:
    data: str
    sampler: WeightedSampler
    policy_directory: Path
    judge_models: dict[str, str]
    duration_s: float
    device: str

    def load_policy(self) -> Policy:
        return Policy.from_directory(self.policy_directory, self.device)

    def iter_records(self) -> Iterator[Record]:
        batches = self.sampler.iter_batches(1000, TrainingProgress(), lambda records, _: records)
        return (record for record, _ in batches)

    def create_rewards(self, causal_lm_weight: float = 0) -> RewardModel:
        judges: dict[str, Any] = {
            name: {"options": {"model": model}} for name, model in self.judge_models.items()
        }
        coherence = {"meaning": judges.pop("meaning")}
        judges["causal_lm"]["weight"] = causal_lm_weight
        terms = {"grammar": {"judges": judges}, "coherence": {"judges": coherence}, "visual": {"weight": 0}}
        return RewardModel(RewardConfig.model_validate(terms))


def save_random_models(directory: Path, texts: list[str]) -> dict[str, str]:
    """Save roberta-base, GPT-2 and MiniLM-L6 with random weights, and a tokenizer trained on `texts`."""
    tokenizer = transformers.RobertaTokenizer(model_max_length=512)
    tokenizer = tokenizer.train_new_from_iterator(texts, 50_000, show_progress=False)
    roberta = {"vocab_size": 50_265, "max_position_embeddings": 514, "pad_token_id": tokenizer.pad_token_id}
    minilm = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
    models = {
        "masked_lm": transformers.RobertaForMaskedLM(transformers.RobertaConfig(**roberta)),
        "causal_lm": transformers.GPT2LMHeadModel(transformers.GPT2Config()),
        "meaning": transformers.RobertaModel(transformers.RobertaConfig(**roberta, **minilm)),
    }
    for name, model in models.items():
        model.save_pretrained(directory / name)
        tokenizer.save_pretrained(directory / name)
    return {name: str(directory / name) for name in models}


def create_workload(arguments: argparse.Namespace, directory: Path) -> Workload:
    corpus = load_corpus([Source.model_validate(arguments.data)])
    sources = [source for source in corpus.sources if not source.records[0].picture]
    sampler, policy_directory = WeightedSampler(sources, ErrorMaker(), seed=0), directory / "policy"
    models = save_random_models(directory, [record.draft for record in corpus.records])
    if arguments.pretrained:
        models |= {
            "masked_lm": "FacebookAI/roberta-base",
            "meaning": "sentence-transformers/all-MiniLM-L6-v2",
        }
        policy_directory = find_policy("shipped")
    else:
        vocabulary = learn_corpus_vocabulary(corpus.records.labeled[:5000], sampler.error_maker)
        network = NetworkConfig(encoder=models["masked_lm"])
        manifest = Manifest(network=network, substitutes=vocabulary.substitutes, inserts=vocabulary.inserts)
        # An untrained policy proposes no edit, which would leave the judges idle during RL.
        policy, config = (
            Policy(manifest, arguments.device),
            SupervisedConfig(epochs=100, minutes=arguments.seconds / 40),
        )
        list(SupervisedTrainer(policy, sampler, None, config).iter_steps())
        policy.save_to_directory(policy_directory)
    return Workload(arguments.data, sampler, policy_directory, models, arguments.seconds, arguments.device)


def measure_rate(counts: Iterable[float], duration_s: float) -> float:
    """Return the sum of `counts` per second, after a warm-up of a quarter of `duration_s`."""
    counts = iter(counts)
    next(counts)
    for limit_s in (duration_s / 4, duration_s):
        start_time, total = time.perf_counter(), 0.0
        while time.perf_counter() - start_time < limit_s:
            total += next(counts)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
    return total / (time.perf_counter() - start_time)


def get_revisions(records: Iterable[Record], count: int) -> list[Revision]:
    revisions = (Revision(r, r.corrections[0]) for r in records if r.corrections != (r.draft,))
    return list(itertools.islice(revisions, count))


def compare_with_cpu(workload: Workload) -> Metrics:
    revisions = get_revisions(workload.iter_records(), 16)

    def compute_outputs(device: str) -> dict[str, np.ndarray]:
        policy = Policy.from_directory(workload.policy_directory, device)
        batch = collate_windows([policy.featurizer.encode_windows(r.draft)[0] for r in revisions])
        probabilities = policy.network(policy.network.move_to_device(batch)).log_probs[:, 0].exp()
        scores = [score.total for score in workload.create_rewards(1).score_revisions(revisions)]
        return {"policy": probabilities.numpy(force=True), "judges": np.array(scores)}

    actual = compute_outputs(workload.device)
    with mock.patch("torch.cuda.is_available", return_value=False):
        expected = compute_outputs("cpu")
    differences = {name: float(np.abs(actual[name] - expected[name]).mean()) for name in actual}
    if any(not differences[name] <= limit for name, limit in MAX_DIFFERENCE.items()):
        raise SystemExit(f"the GPU differs from the CPU by {differences}; the limits are {MAX_DIFFERENCE}")
    return differences


def time_warm_start(workload: Workload) -> Metrics:
    """Tokens per second, without padding. The bare loop trains the same encoder on one batch that stays on the GPU."""

    def iter_bare_steps() -> Iterator[int]:
        encoder = workload.load_policy().network.encoder
        optimizer = torch.optim.AdamW([p for p in encoder.parameters() if p.requires_grad], 1e-5, fused=True)
        shape = scale_batch_size(RELEASED_BATCH_TOKENS, workload.device) // SEQUENCE_LENGTH, SEQUENCE_LENGTH
        token_ids = torch.randint(5, 1000, shape, device=workload.device)
        while True:
            with torch.autocast(workload.device, torch.bfloat16):
                loss = encoder.base(input_ids=token_ids).last_hidden_state.float().square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield token_ids.numel()

    def iter_trainer_steps(**overrides: Any) -> Iterator[int]:
        policy, counts = workload.load_policy(), []
        policy.network.encoder.register_forward_pre_hook(lambda _, inputs: counts.append(inputs[1].sum()))
        config = SupervisedConfig(
            epochs=100_000 / len(workload.sampler) * 100, learning_rate=1e-5, **overrides
        )
        for _ in SupervisedTrainer(policy, workload.sampler, None, config).iter_steps():
            yield int(sum(counts))
            counts.clear()

    released = iter_trainer_steps(batch_tokens=RELEASED_BATCH_TOKENS, data_workers=0)
    rates = {
        "bare": measure_rate(iter_bare_steps(), workload.duration_s / 2),
        "released_settings": measure_rate(released, workload.duration_s / 2),
        "default": measure_rate(iter_trainer_steps(), workload.duration_s * 1.5),
    }
    return rates | {"vs_bare": rates["default"] / rates["bare"]}


def time_judges(workload: Workload) -> Metrics:
    """Revisions per second."""
    rewards, records = workload.create_rewards(1), workload.iter_records()
    rewards.score_revisions(get_revisions(records, 200))
    rewards.judge_seconds.clear()
    count = scale_batch_size(100, workload.device)
    rewards.score_revisions(get_revisions(records, count))
    return {judge: count / seconds for judge, seconds in rewards.judge_seconds.items()}


def time_evaluation(workload: Workload) -> Metrics:
    decoder, records = workload.load_policy().create_decoder(), workload.iter_records()

    def iter_decoded() -> Iterator[int]:
        for batch in itertools.batched(records, scale_batch_size(50, workload.device)):
            yield len(
                decoder.correct_texts([r.draft for r in batch], [None] * len(batch), threshold=0.5, passes=3)
            )

    return {"sentences_per_s": measure_rate(iter_decoded(), workload.duration_s / 2)}


def time_actor_learner(workload: Workload) -> Metrics:
    """Sentences per second of one process, without Ray."""

    def iter_updates(episodes: int) -> Iterator[int]:
        policy, config = workload.load_policy(), RLConfig(episodes_per_update=episodes)
        transition = TransitionModel(policy.featurizer, policy.manifest.vocabulary, workload.create_rewards())
        actor = Actor(policy, policy.get_weights(), transition, config)
        weights = GlobalWeights(list(policy.network.trainable().values()), config)
        for records in itertools.batched(workload.iter_records(), episodes):
            weights.update([actor.rollout(records, seed=0).lesson], 1e-6)
            yield episodes

    sizes = {"released_settings": RELEASED_EPISODES, "large_batch": GPU_EPISODES}
    return {name: measure_rate(iter_updates(size), workload.duration_s / 2) for name, size in sizes.items()}


def time_ray_runs(workload: Workload) -> Metrics:
    """Sentences per second over the second half of a whole `altrans train` run, in each feed."""
    workers, rates = max(joblib.cpu_count() - 3, 1), {}
    for feed in ("gradients", "trajectories") if importlib.util.find_spec("ray") else ():
        with tempfile.TemporaryDirectory() as directory:
            overrides = {
                "rl": f"{{feed: {feed}, workers: {workers}, episodes_per_update: {GPU_EPISODES}, evaluations: 1}}",
                "rl.gpus_per_worker": round(0.8 / workers, 3) * (workload.device == "cuda"),
                "rl.epochs": 1000,
                "rl.minutes": workload.duration_s / 30,
                "rl.learning_rate": 1e-6,
                "warm_start.epochs": 0,
                "actions.max_new": 0,
                "held_out.max_sentences": 20,
                "rewards.grammar.judges.masked_lm.options.model": workload.judge_models["masked_lm"],
                "rewards.coherence.judges.meaning.options.model": workload.judge_models["meaning"],
                "blind": True,
            }
            command = [sys.executable, "-m", "altrans", "train", *(f"{k}={v}" for k, v in overrides.items())]
            paths = [
                "--from",
                str(workload.policy_directory),
                "--data",
                workload.data,
                "--out",
                f"{directory}/run",
            ]
            subprocess.run([*command, *paths], check=True, stdout=sys.stderr)
            rows = map(json.loads, Path(directory, "run", "metrics.jsonl").read_text().splitlines())
            rows = [row for row in rows if "kl" in row]
        first, last = rows[len(rows) // 2], rows[-1]
        rates[feed] = (last["sentences"] - first["sentences"]) / (last["seconds"] - first["seconds"])
    return rates


PARTS: dict[str, Callable[[Workload], Metrics]] = {
    "check": compare_with_cpu,
    "warm_start": time_warm_start,
    "judges": time_judges,
    "evaluation": time_evaluation,
    "actor_learner": time_actor_learner,
    "ray": time_ray_runs,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="starter", help="a corrected or clean source")
    parser.add_argument(
        "--pretrained", action="store_true", help="use the shipped policy and cached default judges"
    )
    parser.add_argument("--seconds", type=float, default=10, help="the duration of a typical measurement")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no GPU")
    results = {}
    with tempfile.TemporaryDirectory() as directory:
        workload = create_workload(arguments, Path(directory))
        for name in arguments.only:
            results[name] = PARTS[name](workload)
            print(name, results[name], file=sys.stderr, flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
