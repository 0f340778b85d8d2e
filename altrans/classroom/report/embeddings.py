"""Sentence embeddings on ONNX Runtime: importing torch takes longer than a small class's whole report."""

from functools import cache

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from altrans.models.hub import FileGroup, fetch_model

MODEL_ID = "Xenova/all-MiniLM-L6-v2"
_TOKENIZER_FILE, _MODEL_FILE = "tokenizer.json", "onnx/model_quantized.onnx"
_MAX_TOKENS = 128


def embed_sentence(sentence: str) -> NDArray[np.float32]:
    """A unit vector. Unbatched, because dynamic int8 quantization makes results depend on the batch."""
    tokenizer, session = load_encoder()
    ids = np.array([tokenizer.encode(sentence).ids])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    embedding = session.run(None, inputs)[0][0].mean(0)
    return embedding / np.linalg.norm(embedding)


@cache
def load_encoder() -> tuple[Tokenizer, onnxruntime.InferenceSession]:
    directory = fetch_model(MODEL_ID, FileGroup((_TOKENIZER_FILE,)), FileGroup((_MODEL_FILE,)))
    tokenizer = Tokenizer.from_file(str(directory / _TOKENIZER_FILE))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # A single sentence is too small to parallelize.
    model_path = directory / _MODEL_FILE
    return tokenizer, onnxruntime.InferenceSession(model_path, options, providers=["CPUExecutionProvider"])
