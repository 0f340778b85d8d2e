"""Loading transformers models and tokenizers from a hub name or a directory."""

from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer

from altrans.models.device import select_dtype
from altrans.models.hub import CONFIG, TOKENIZER, WEIGHTS, FileGroup, fetch_model, translate_load_errors

_SENTENCE_MODULES = FileGroup(("config.json",), ("modules.json", "*sentence_*.json", "[0-9]_*/*"))


def fetch_pretrained(name: str, *groups: FileGroup, revision: str | None = None) -> Path:
    """`fetch_model` with the config file, and with the log messages and progress bars of transformers disabled."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return fetch_model(name, CONFIG, *groups, revision=revision)


def load_frozen_model(
    auto_class: Any, name: str, dtype: torch.dtype, revision: str | None = None, device: str = "cpu"
) -> Any:
    """A model on `device`, in evaluation mode and with no trainable parameters."""
    directory = fetch_pretrained(name, WEIGHTS, revision=revision)
    with translate_load_errors(name):
        model = auto_class.from_pretrained(
            directory, dtype=dtype, attn_implementation=_select_attention(device)
        )
    model.name_or_path = name
    return model.eval().requires_grad_(False).to(device)


def load_tokenizer(name: str, revision: str | None = None) -> Any:
    directory = fetch_pretrained(name, TOKENIZER, revision=revision)
    with translate_load_errors(name):
        return transformers.AutoTokenizer.from_pretrained(directory)


def load_backend_tokenizer(name: str, revision: str | None = None) -> Tokenizer:
    """The tokenizer as a `tokenizers` object, which runs without transformers."""
    return load_tokenizer(name, revision).backend_tokenizer


def load_sentence_transformer(name: str, device: str) -> Any:
    from sentence_transformers import SentenceTransformer  # It takes as long as all other imports together.

    directory = fetch_pretrained(name, _SENTENCE_MODULES, TOKENIZER, WEIGHTS)
    options = {"dtype": select_dtype(device), "attn_implementation": _select_attention(device)}
    with translate_load_errors(name):
        return SentenceTransformer(str(directory), device=device, model_kwargs=options)


def _select_attention(device: str) -> str | None:
    """Eager on a CPU, where ONNX export needs it and sentences are too short for the fused kernel to be faster.

    On a GPU, None selects SDPA for every architecture that supports it.
    """
    return "eager" if torch.device(device).type == "cpu" else None
