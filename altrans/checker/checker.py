"""Correcting texts with an exported policy, optionally against an image or a video."""

import copy
import threading
from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from altrans.checker.explanations import explain_edit, explain_style_edit
from altrans.checker.filters.edit_filters import UserDictionary
from altrans.checker.filters.style import StyleMatcher
from altrans.checker.postprocessing import EditPipeline
from altrans.checker.runtime import OnnxNetwork
from altrans.checker.segmentation import segment_text
from altrans.errors import AltransError
from altrans.media.file_types import is_video
from altrans.models.aligner.visual_edits import build_aligner_input
from altrans.models.manifest import Manifest, compute_policy_version
from altrans.models.vision.layout import build_attention_grid
from altrans.text.decoding import IterativeDecoder
from altrans.text.edits import TextEdit, apply_edits
from altrans.text.features import Featurizer, FloatArray
from altrans.text.sentences import split_sentences
from altrans.text.tokenization import SURROGATE, split_words

if TYPE_CHECKING:
    from PIL.Image import Image

ImageInput = Path | str | bytes
MAX_CHARACTERS = 1_000_000
"""The limit for one text or document."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Correction(TextEdit):
    """An edit with its error type and an explanation for the student."""

    kind: str
    explanation: str


@dataclass(frozen=True, slots=True)
class CorrectionResult:
    text: str
    edits: list[Correction]
    """Sorted and non-overlapping. Offsets index the input text."""

    frame_indices: dict[int, int] = field(default_factory=dict, repr=False, compare=False)
    """For a video, maps the `start` of each edit to the salient frame against which it was made."""


class Checker:
    """Thread-safe. Create one with `altrans.load`, which also accepts policies that are not exported."""

    def __init__(self, export_directory: Path) -> None:
        manifest = self.manifest = Manifest.from_directory(export_directory)
        self.version = compute_policy_version(export_directory)
        network = self._network = OnnxNetwork(export_directory, manifest, manifest.threshold)
        self._decoder = IterativeDecoder(
            Featurizer(network.tokenizer),
            manifest.vocabulary,
            network.predict_batch,
            predict_all=network.predict_batches,
        )
        style = StyleMatcher(manifest.style, manifest.substitutes)
        self._pipeline = EditPipeline(self._decoder, manifest.threshold, manifest.passes, style)
        self._lock = threading.Lock()

    def correct(
        self,
        texts: Sequence[str],
        pictures: Sequence[ImageInput | None] | None = None,
        *,
        words: Collection[str] = (),
    ) -> list[CorrectionResult]:
        """Correct texts of any number of sentences, each with an optional image or video, leaving `words` unchanged."""
        texts = _validate_texts(texts)
        images = _validate_images(pictures, len(texts))
        if isinstance(words, str):
            raise AltransError(f"words must be a list of strings, got the string {words!r}")
        frames = self._encode_images(images)
        results = iter(
            self._correct_texts(
                [text for text, features in zip(texts, frames, strict=True) for _ in features],
                [feature for features in frames for feature in features],
                UserDictionary(words),
            )
        )
        return [
            _merge_frame_results(text, list(islice(results, len(features))))
            for text, features in zip(texts, frames, strict=True)
        ]

    def _encode_images(self, images: Sequence[ImageInput | None]) -> list[Sequence[FloatArray | None]]:
        """For each input, return the features of the image, or of each salient frame of the video."""
        features = {
            image: [self._network.encode_image(still) for still in extract_still_images(image)]
            for image in set(images)
            if image is not None
        }
        return [[None] if image is None else features[image] for image in images]

    def _correct_texts(
        self, texts: list[str], features: list[FloatArray | None], dictionary: UserDictionary
    ) -> list[CorrectionResult]:
        with self._lock:
            edits = self._pipeline.find_edits(texts, features, dictionary)
            # An edit is visual only if the policy does not also make it without the image.
            indices = [
                index for index, feature in enumerate(features) if feature is not None and edits[index]
            ]
            baselines = self._pipeline.find_edits(
                [texts[i] for i in indices], [None] * len(indices), dictionary
            )
        text_only_edits = dict(enumerate(edits)) | dict(zip(indices, baselines, strict=True))
        return [
            _explain_edits(text, edits[index], text_only_edits[index], self._pipeline.style)
            for index, text in enumerate(texts)
        ]

    def attention(self, text: str, picture: "ImageInput | Image", edit: TextEdit) -> np.ndarray:
        """Return non-negative weights [rows, columns] for the regions that support an edit of kind `picture`."""
        vision, spec = self.manifest.vision, self.manifest.aligner
        if vision is None or spec is None:
            raise AltransError("this policy has no aligner, so it has no attention maps")
        words = split_words(apply_edits(text, [edit]))
        features = self._network.encode_image(picture)
        indices = [
            index
            for index, word in enumerate(words)
            if edit.start <= word.start < edit.start + len(edit.replacement)
            and word.text.lower() in spec.lexicon.visual_words
        ]
        if not indices:
            raise AltransError(
                f"edit.replacement={edit.replacement!r} names nothing in the aligner's lexicon"
            )
        aligner_input = build_aligner_input(spec, [[word.text for word in words]], features[None])
        attention = self._network.run_aligner(aligner_input._replace(places=np.array(indices))).attention
        return build_attention_grid(attention.mean(0), features, vision.config)

    def copy_with_threshold(self, threshold: float) -> Self:
        """Return a checker with an equal or higher threshold, which shares the network and its cache."""
        if threshold < self.manifest.threshold:
            raise ValueError(f"threshold must be at least {self.manifest.threshold}, got {threshold}")
        checker = copy.copy(self)
        checker.manifest = self.manifest.replace_fields(threshold=threshold)
        checker._pipeline = replace(self._pipeline, threshold=threshold)
        return checker

    def predict_error_probabilities(
        self, texts: Sequence[str], images: Sequence[ImageInput | None] | None = None
    ) -> list[list[tuple[int, int, float]]]:
        """Return each word's span, with the probability that it is incorrect or that a word is missing after it."""
        sentences = _split_texts(texts)
        frames = self._encode_images(_validate_images(images, len(texts)))
        with self._lock:
            predictions = self._decoder.predict_texts(
                [sentence for _, _, sentence in sentences], [frames[index][0] for index, _, _ in sentences]
            )
        spans: list[list[tuple[int, int, float]]] = [[] for _ in texts]
        for (index, offset, sentence), prediction in zip(sentences, predictions, strict=True):
            start_slot, *probabilities = prediction.error.tolist()
            probabilities[:1] = [max(start_slot, first) for first in probabilities[:1]]
            words = zip(split_words(sentence), probabilities, strict=True)
            spans[index] += [
                (offset + word.start, offset + word.end, probability) for word, probability in words
            ]
        return spans

    @property
    def parameter_count(self) -> int:
        return self._network.sizes["parameters"]

    def count_flops(self, text: str) -> int:
        """Count the matrix products of one pass over `text`, at two FLOPs per multiply-add."""
        sizes = self._network.sizes
        return 2 * sum(
            len(window.token_ids) * (sizes["per_piece"] + len(window.token_ids) * sizes["per_piece_pair"])
            + len(window.slots) * sizes["per_slot"]
            for _, _, sentence in _split_texts([text])
            for window in self._decoder.featurizer.encode_windows(sentence)
        )


def check_text_length(character_count: int) -> None:
    if character_count > MAX_CHARACTERS:
        raise AltransError(
            f"the text is over the limit of {MAX_CHARACTERS:,} characters; split it into parts"
        )


def extract_still_images(image: ImageInput) -> Sequence["ImageInput | Image"]:
    """Return the salient frames of a video, or else the image itself."""
    if isinstance(image, bytes) or not is_video(image):
        return [image]
    from altrans.media.video import get_cached_frames

    return get_cached_frames(Path(image))


def _validate_texts(texts: Sequence[str]) -> list[str]:
    """Return a list, because a pandas column is indexed by label and not by position."""
    text_list = list(texts)
    if isinstance(texts, str) or not all(isinstance(text, str) for text in text_list):
        raise AltransError('texts must be a list of strings, such as ["He go home."]')
    check_text_length(max(map(len, text_list), default=0))
    if any(map(SURROGATE.search, text_list)):
        raise AltransError("the text is not valid Unicode: it contains an unpaired surrogate")
    return text_list


def _validate_images(
    images: Sequence[ImageInput | None] | None, text_count: int
) -> Sequence[ImageInput | None]:
    if images is None:
        return [None] * text_count
    if isinstance(images, ImageInput) or len(images) != text_count:
        raise AltransError(
            f"pictures must be a list with an image or None for each of the {text_count} texts"
        )
    for image in images:
        if not isinstance(image, ImageInput | None):
            raise AltransError(f"each of pictures must be a path, bytes or None, got {type(image).__name__}")
    return images


def _split_texts(texts: Sequence[str]) -> list[tuple[int, int, str]]:
    """Return (text index, offset, sentence) for each sentence."""
    return [
        (index, start, text[start:end])
        for index, text in enumerate(_validate_texts(texts))
        for start, end in split_sentences(text)
    ]


def _explain_edits(
    text: str, edits: list[TextEdit], text_only_edits: list[TextEdit], style: StyleMatcher
) -> CorrectionResult:
    text_only_changes = {(edit.start, edit.end, edit.replacement) for edit in text_only_edits}
    windows = segment_text(text) if edits and style.has_rules else []
    corrections = []
    for edit in edits:
        change = (edit.start, edit.end, edit.replacement)
        index = bisect_right(windows, edit.start, key=lambda window: window.edit_range.start) - 1
        if windows and (violation := style.find_violation(text, edit, windows[index])):
            kind, explanation = explain_style_edit(text, edit, violation.message)
        else:
            kind, explanation = explain_edit(text, edit, requires_image=change not in text_only_changes)
        corrections.append(
            Correction(*change, edit.confidence, edit.alternatives, kind=kind, explanation=explanation)
        )
    return CorrectionResult(apply_edits(text, edits), corrections)


def _merge_frame_results(text: str, results: list[CorrectionResult]) -> CorrectionResult:
    """Given a result for each video frame, take each sentence's edits from the frame that matches it best."""
    if len(results) == 1:
        return results[0]
    boundaries = [start for start, _ in split_sentences(text)][1:]
    sentences: list[list[list[Correction]]] = [[[] for _ in results] for _ in range(len(boundaries) + 1)]
    for frame_index, result in enumerate(results):
        for edit in result.edits:
            sentences[bisect_right(boundaries, edit.start)][frame_index].append(edit)
    edits: list[Correction] = []
    frame_indices: dict[int, int] = {}
    for edits_by_frame in sentences:
        frame_index, frame_edits = min(enumerate(edits_by_frame), key=lambda item: _measure_mismatch(item[1]))
        min_start = edits[-1].end if edits else 0  # The previous edit may extend into this sentence.
        edits += [edit for edit in frame_edits if edit.start >= min_start]
        frame_indices |= {edit.start: frame_index for edit in frame_edits}
    return CorrectionResult(apply_edits(text, edits), edits, frame_indices)


def _measure_mismatch(edits: Sequence[Correction]) -> tuple[int, float]:
    """Return the number of visual edits and their total confidence."""
    confidences = [edit.confidence for edit in edits if edit.kind == "picture"]
    return len(confidences), sum(confidences)
