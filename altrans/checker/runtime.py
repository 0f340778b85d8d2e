"""An exported network on ONNX Runtime."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import joblib
import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from altrans.checker.export_cache import get_cached_image_encoder
from altrans.errors import AltransError
from altrans.models.aligner.visual_edits import AlignerInput, AlignerOutput, VisualEditAdapter
from altrans.models.manifest import ALIGNER_MODEL_FILE, IMAGE_MODEL_FILE, MODEL_FILE, TOKENIZER_FILE, Manifest
from altrans.text.decoding import Prediction
from altrans.text.features import BATCH_INPUT_NAMES, Batch, FloatArray

if TYPE_CHECKING:
    from PIL.Image import Image

MIN_ERROR_INPUT = "least_error"
"""The ONNX input that holds the error probability below which a slot's edits are not computed."""

_MAX_THREADS_PER_BATCH = 8
"""With more threads, synchronization outweighs the gain."""

_MAX_SEQUENTIAL_BATCHES = 4


class OnnxNetwork:
    def __init__(
        self, export_directory: Path, manifest: Manifest, min_error_probability: float = 0.0
    ) -> None:
        """Predictions may omit the edits of slots whose error probability is below `min_error_probability`."""
        self._directory, self._manifest = export_directory, manifest
        self.tokenizer = _load_tokenizer(export_directory / TOKENIZER_FILE)
        self._min_error_probability = np.array(min_error_probability, np.float32)
        self._cpu_count = joblib.cpu_count()
        self._session = _create_session(export_directory / MODEL_FILE, self._cpu_count)
        self._aligner = (
            _create_session(export_directory / ALIGNER_MODEL_FILE, 1) if manifest.aligner else None
        )
        self._model_version = _get_file_version(export_directory / MODEL_FILE)
        self._input_names = [model_input.name for model_input in self._session.get_inputs()]
        self.sizes = {
            name: int(size) for name, size in self._session.get_modelmeta().custom_metadata_map.items()
        }
        """`parameters`, and the multiply-add counts `per_piece`, `per_piece_pair` and `per_slot`."""

    def predict_batch(self, batch: Batch) -> Prediction:
        return self._run_session(self._session, batch)

    def predict_batches(self, batches: Iterator[Batch]) -> list[Prediction]:
        """A few batches run in sequence on all CPUs. Many run in parallel, while later ones are being collated."""
        first_batches = list(islice(batches, _MAX_SEQUENTIAL_BATCHES + 1))
        batches = chain(first_batches, batches)
        if len(first_batches) <= _MAX_SEQUENTIAL_BATCHES or self._cpu_count == 1:
            return list(map(self.predict_batch, batches))
        pool = ThreadPoolExecutor(self._cpu_count)
        try:
            return list(pool.map(partial(self._run_session, self._single_thread_session), batches))
        finally:
            pool.shutdown(cancel_futures=True)

    def _run_session(self, session: onnxruntime.InferenceSession, batch: Batch) -> Prediction:
        vision = self._manifest.vision
        if self._aligner:  # Only the aligner reads the image features.
            images = batch.images[:, :0, :0]
        elif vision and not batch.images.size:
            images = np.zeros((len(batch.token_ids), vision.region_count, vision.width), np.float32)
        else:
            images = batch.images
        inputs = dict(zip(BATCH_INPUT_NAMES, batch._replace(images=images), strict=True))
        inputs[MIN_ERROR_INPUT] = self._min_error_probability
        prediction = Prediction(*session.run(None, {name: inputs[name] for name in self._input_names}))
        if not (self._aligner and batch.images.size):
            return prediction
        return self._visual_edits.merge_visual_edits(
            prediction, batch, self.run_aligner, self._manifest.vocabulary.first_visual_action
        )

    def run_aligner(self, aligner_input: AlignerInput) -> AlignerOutput:
        assert self._aligner
        return AlignerOutput(*self._aligner.run(None, aligner_input._asdict()))

    def encode_image(self, image: "Path | str | bytes | Image") -> FloatArray:  # [regions, width]
        from altrans.media.pictures import read_picture, to_pixels  # Text-only use never imports Pillow.

        pixels = to_pixels(read_picture(image))
        return self._image_encoder.run(None, {"pixels": pixels[None]})[0][0]

    @cached_property
    def _visual_edits(self) -> VisualEditAdapter:
        assert self._manifest.aligner
        return VisualEditAdapter(self._manifest.aligner, self.tokenizer)

    @cached_property
    def _single_thread_session(self) -> onnxruntime.InferenceSession:
        """If the model file was replaced or removed after loading, the original session is used."""
        path = self._directory / MODEL_FILE
        is_unchanged = path.exists() and _get_file_version(path) == self._model_version
        return _create_session(path, 1) if is_unchanged else self._session

    @cached_property
    def _image_encoder(self) -> onnxruntime.InferenceSession:
        if self._manifest.vision is None:
            raise AltransError("this policy reads text only; train it on captioned images to use an image")
        path = self._directory / IMAGE_MODEL_FILE
        if not path.exists():
            path = get_cached_image_encoder(self._manifest.vision.config)
        return _create_session(path, self._cpu_count)


def _create_session(path: Path, thread_count: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = min(thread_count, _MAX_THREADS_PER_BATCH)
    # Spin-waiting threads slow down every process on shared cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions have no narrower base class.
        raise AltransError(f"cannot load {path}; export or copy the policy again: {error}") from error


def _load_tokenizer(path: Path) -> Tokenizer:
    try:
        return Tokenizer.from_str(path.read_text("utf-8"))
    except Exception as error:  # The library raises plain `Exception`.
        raise AltransError(f"cannot load {path}; export or copy the policy again: {error}") from error


def _get_file_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns
