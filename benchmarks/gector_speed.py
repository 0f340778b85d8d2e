"""The speed of the gector package's own `predict`, for `correction.py`.

The settings are those of its README: fp32, 5,000 tags, 80 tokens per sentence and the default batch size of 128.
The heads are untrained and would edit every sentence in every pass. The tags of each real forward pass are therefore
overwritten, so that each pass reads the same fraction of sentences as it does with the compared policy.

The package is installed into the cache on first use. Its dependencies are not, since they would downgrade
rapidfuzz, and `predict` needs only torch and transformers.
"""

import contextlib
import io
import subprocess
import sys
import time
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

from altrans.files import get_cache_directory, write_atomically

REQUIREMENT = "gector==1.2.0"
_EDIT_TAG = "$APPEND_,"
_TAGS = ["<OOV>", "$KEEP", _EDIT_TAG, *(f"$REPLACE_{n}" for n in range(4998)), "<PAD>"]
_MAX_TOKENS = 80


def measure_throughput(
    encoder: str, sentences: list[str], pass_fractions: Sequence[float], thread_count: int
) -> float:
    """Return sentences per second. `pass_fractions` holds the fraction of the sentences that each pass reads."""
    sys.path.append(_install_package())
    import gector
    import torch
    import transformers

    torch.set_num_threads(thread_count)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tags = dict(enumerate(_TAGS))
    config = gector.GECToRConfig(
        model_id=encoder, id2label=tags, label2id={tag: index for index, tag in tags.items()}
    )
    config.max_length = _MAX_TOKENS
    model = gector.GECToR(config).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder, add_prefix_space=True)
    tokenizer.add_special_tokens({"additional_special_tokens": ["$START"]})
    counts = [round(fraction * len(sentences)) for fraction in pass_fractions]
    with contextlib.redirect_stdout(io.StringIO()):
        gector.predict(model, tokenizer, sentences[:4], {}, {}, n_iteration=1)
        model.predict = predictor = _FixedTagPredictor(model.predict, counts)
        start = time.perf_counter()
        gector.predict(model, tokenizer, sentences, {}, {}, n_iteration=len(counts))
        seconds = time.perf_counter() - start
    if predictor.sentence_count != sum(counts):
        raise RuntimeError(
            f"gector read {predictor.sentence_count} sentences, but its passes should read {counts}"
        )
    return len(sentences) / seconds


class _FixedTagPredictor:
    """Wraps the model's `predict`, so that each pass edits exactly as many sentences as the next should read."""

    def __init__(self, predict: Any, counts: list[int]) -> None:
        self._predict, self.sentence_count = predict, 0
        self._tags = chain.from_iterable(
            chain(repeat(_EDIT_TAG, next_count), repeat("$KEEP", count - next_count))
            for count, next_count in zip(counts, [*counts[1:], 0], strict=True)
        )

    def __call__(self, *arguments: Any) -> Any:
        output = self._predict(*arguments)
        for labels, ids in zip(output.pred_labels, output.pred_label_ids, strict=True):
            tag = next(self._tags)
            labels[:], ids[:] = ["$KEEP"] * len(labels), _TAGS.index("$KEEP")
            labels[1], ids[1] = tag, _TAGS.index(tag)  # On $START, which follows the BOS token.
            self.sentence_count += 1
        return output


def _install_package() -> str:
    directory = get_cache_directory("benchmarks") / REQUIREMENT.replace("==", "-")
    if not directory.exists():
        with write_atomically(directory) as temporary_path:
            install = ["pip", "install", "--quiet", "--no-deps", "--target", str(temporary_path), REQUIREMENT]
            subprocess.run([sys.executable, "-m", *install], check=True)
    return str(directory)
