"""Correction speed: against GECToR and LanguageTool, through the server, at start-up and on long documents.

    python benchmarks/correction.py --data fce/json/fce.train.json --fast POLICY --test wi

Run it on an idle machine. Each measurement starts a new process and repeats no sentence, so caches are cold.
Only LanguageTool is warmed up, on other sentences. The last line of output is JSON.
"""

import argparse
import json
import multiprocessing
import random
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from itertools import count, islice
from typing import Any

import gector_speed
import httpx
import joblib
import server_speed

import altrans
from altrans.checker.checker import Checker
from altrans.checker.documents import correct_document, read_document
from altrans.data.corpus import read_records
from altrans.data.sources import parse_source
from altrans.models.manifest import Manifest, find_policy
from altrans.rewards.languagetool.server import SharedServer

Metrics = dict[str, Any]

CPU_COUNT = joblib.cpu_count()
_LANGUAGETOOL_BATCH_SIZE = 50


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        drafts = (" ".join(record.draft.split()) for record in read_records(parse_source(options.data)))
        self._sentences = list(dict.fromkeys(filter(None, drafts)))
        random.Random(0).shuffle(self._sentences)

    def generate_sentences(self) -> Iterator[str]:
        """Yield distinct sentences indefinitely. After the first epoch, each includes the epoch number."""
        yield from self._sentences
        for epoch in count(2):
            for sentence in self._sentences:
                body = sentence.rstrip(".!?")
                yield f"{body} ({epoch}){sentence[len(body) :]}"

    def scale_size(self, size: int) -> int:
        return max(1, round(size * self.options.scale))

    def measure_speed(self) -> Metrics:
        """Sentences per second. The policies and LanguageTool get the same sentences, and GECToR a prefix of them."""
        sentence_stream, policy = self.generate_sentences(), self.options.policy
        sentences = list(islice(sentence_stream, self.scale_size(2048)))
        throughput, pass_fractions = run_in_new_process(measure_policy_speed, policy, sentences)
        metrics = {"sentences_per_s": throughput, "share_read_by_pass": pass_fractions}
        if self.options.fast:
            metrics["fast_sentences_per_s"], _ = run_in_new_process(
                measure_policy_speed, self.options.fast, sentences
            )
        encoder, gector_sentences = (
            Manifest.from_directory(find_policy(policy)).network.encoder,
            sentences[: self.scale_size(256)],
        )
        gector = run_in_new_process(
            gector_speed.measure_throughput, encoder, gector_sentences, pass_fractions, CPU_COUNT
        )
        languagetool = measure_languagetool_speed(
            list(islice(sentence_stream, self.scale_size(6144))), sentences
        )
        return metrics | {
            "gector_sentences_per_s": gector,
            "languagetool_sentences_per_s": languagetool,
            "vs_gector": throughput / gector,
            "vs_languagetool": throughput / languagetool,
            "fast_vs_languagetool": self.options.fast and metrics["fast_sentences_per_s"] / languagetool,
        }

    def measure_quality(self) -> Metrics:
        """The F0.5 of the fast policy and of LanguageTool. Requires `--fast` and `--test`."""
        if not (self.options.fast and self.options.test):
            return {"fast_f_half_vs_languagetool": None}
        systems = ["--policy", self.options.fast, "--baseline", "languagetool"]
        limit = ["--limit", str(self.scale_size(4096))] * (self.options.scale < 1)
        command = [sys.executable, "-m", "altrans", "evaluate", self.options.test, *systems, *limit, "--json"]
        report = json.loads(subprocess.check_output(command))
        fast, languagetool = (100 * system["errant"]["f_half"] for system in report["systems"])
        return {
            "fast_f_half": fast,
            "languagetool_f_half": languagetool,
            "fast_f_half_vs_languagetool": fast / languagetool,
        }

    def measure_start(self) -> Metrics:
        """The median duration of each command, over interleaved runs."""
        commands = {
            "import_torch_s": ["-c", "import torch; from transformers import AutoModel"],
            "correct_one_s": ["-m", "altrans", "correct", "--policy", self.options.policy],
            "help_s": ["-m", "altrans", "--help"],
        }
        rounds = [
            {name: time_command(command) for name, command in commands.items()}
            for _ in range(self.scale_size(3))
        ]
        times = {name: statistics.median(durations[name] for durations in rounds) for name in commands}
        return times | {
            "correct_one_vs_import": times["correct_one_s"] / times["import_torch_s"],
            "help_vs_import": times["help_s"] / times["import_torch_s"],
        }

    def measure_length(self) -> Metrics:
        """Plain text of 10,000 words and of 100,000, excluding start-up, which would lower their ratio."""
        (short, _), (long, gigabytes) = (
            run_in_new_process(
                measure_document_cost,
                self.options.policy,
                take_sentences(self.generate_sentences(), self.scale_size(words)),
            )
            for words in (10_000, 100_000)
        )
        return {
            "short_document_s": short,
            "long_document_s": long,
            "long_vs_short": long / short,
            "long_document_gb": gigabytes,
        }

    def measure_change(self) -> Metrics:
        sentence_stream = self.generate_sentences()
        essays = [
            take_sentences(sentence_stream, server_speed.ESSAY_WORDS) for _ in range(self.scale_size(40))
        ]
        with server_speed.run_server(self.options.policy) as client:
            return server_speed.measure_incremental_latency(client, essays, sentence_stream)

    def measure_load(self) -> Metrics:
        """Five minutes with 8 clients, then a gector_sentences seconds with each other client count."""
        sentence_stream, rates, failures = self.generate_sentences(), {}, {}
        with server_speed.run_server(self.options.policy) as client:
            for clients, seconds in {8: 300, 1: 4, 4: 4, 16: 8, 32: 20}.items():
                rates[clients], failures[clients] = server_speed.measure_throughput(
                    client, sentence_stream, clients, seconds * self.options.scale
                )
        return {
            "sentences_per_s_by_clients": rates,
            "failures_by_clients": failures,
            "clients_32_vs_peak": rates[32] / max(rates.values()),
        }


def measure_policy_speed(policy: str, sentences: list[str]) -> tuple[float, list[float]]:
    """Return sentences per second, with edit filters and explanations, and the fraction that each pass reads."""
    checker = load_warm_checker(policy)
    start = time.perf_counter()
    checker.correct(sentences)
    seconds = time.perf_counter() - start
    texts, pass_fractions = sentences, [1.0]
    for passes in range(1, checker.manifest.passes):
        revised = checker._decoder.correct_texts(
            sentences, [None] * len(sentences), threshold=checker.manifest.threshold, passes=passes
        )
        pass_fractions.append(
            statistics.fmean(new.text != old for new, old in zip(revised, texts, strict=True))
        )
        texts = [revision.text for revision in revised]
    return len(sentences) / seconds, pass_fractions


def measure_languagetool_speed(warm_up: list[str], sentences: list[str]) -> float:
    """Uses its fastest setup: many sentences per request, and one concurrent request per CPU."""
    size = _LANGUAGETOOL_BATCH_SIZE
    with (
        closing(SharedServer()) as server,
        httpx.Client(base_url=server.get_url(), timeout=600, trust_env=False) as client,
        ThreadPoolExecutor(CPU_COUNT) as pool,
    ):

        def send_request(batch: list[str]) -> None:
            client.post(
                "/v2/check", data={"language": "en-US", "text": "\n\n".join(batch)}
            ).raise_for_status()

        def measure_rate(texts: list[str]) -> float:
            start = time.perf_counter()
            list(
                pool.map(send_request, (texts[first : first + size] for first in range(0, len(texts), size)))
            )
            return len(texts) / (time.perf_counter() - start)

        measure_rate(warm_up)
        return measure_rate(sentences)


def measure_document_cost(policy: str, sentences: list[str]) -> tuple[float, float]:
    """Return the duration in seconds and the peak memory in gigabytes."""
    paragraphs = (" ".join(sentences[first : first + 6]) for first in range(0, len(sentences), 6))
    content, checker = "\n\n".join(paragraphs).encode(), load_warm_checker(policy)
    start = time.perf_counter()
    document = read_document(content, "document.txt")
    document.revised(correct_document(checker, document).edits)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, peak / 1e9


def load_warm_checker(policy: str) -> Checker:
    checker = altrans.load(policy)
    checker.correct(["The first sentense loads the dictionaries."])
    return checker


def time_command(arguments: list[str]) -> float:
    start = time.perf_counter()
    sentence = b"She have a lot of informations about this subjects.\n"
    subprocess.run([sys.executable, *arguments], input=sentence, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def take_sentences(sentences: Iterator[str], word_count: int) -> list[str]:
    selected = []
    while word_count > 0:
        selected.append(next(sentences))
        word_count -= len(selected[-1].split())
    return selected


def run_in_new_process[T](function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def round_metrics(metrics: Metrics) -> Metrics:
    return json.loads(json.dumps(metrics), parse_float=lambda number: round(float(number), 3))


def main() -> None:
    parts = ["speed", "quality", "start", "length", "change", "load"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--data",
        default="starter",
        help="the corpus whose drafts are corrected; the default has a small vocabulary",
    )
    parser.add_argument("--policy", default="shipped")
    parser.add_argument("--fast", metavar="POLICY", help="a small policy, to compare with LanguageTool")
    parser.add_argument("--test", metavar="DATA", help="corrected text, on which to score the fast policy")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--scale", type=float, default=1.0, help="of all sizes and durations, for a smoke test"
    )
    options = parser.parse_args()
    for policy in filter(None, (options.policy, options.fast)):
        run_in_new_process(measure_policy_speed, policy, ["Its model is built before anything is timed."])
    benchmark = Benchmark(options)
    metrics: Metrics = {"cpus": CPU_COUNT, "data": options.data, "scale": options.scale}
    for part in options.only:
        part_metrics = round_metrics(getattr(benchmark, f"measure_{part}")())
        print(f"{part}: {json.dumps(part_metrics)}", file=sys.stderr, flush=True)
        metrics |= part_metrics
    print(json.dumps(metrics))


if __name__ == "__main__":
    main()
