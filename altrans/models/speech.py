"""Transcribing a spoken draft with Whisper."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from altrans.errors import AltransError
from altrans.media.audio import SAMPLE_RATE, read_audio
from altrans.models.device import select_device, select_dtype
from altrans.models.hub import PROCESSOR, TOKENIZER, translate_load_errors
from altrans.models.pretrained import fetch_pretrained, load_frozen_model
from altrans.text.edits import Span

_CLIP_SECONDS = 30
"""The length of Whisper's input window."""

_MIN_SILENCE_MS = 300
_PADDING_MS = 300


class Transcriber:
    """`model` is a Whisper model's name on the Hugging Face hub, or a directory. It is loaded on first use."""

    def __init__(self, model: str) -> None:
        self._name = model

    def __call__(self, path: Path) -> str:
        """Whisper hallucinates on silence and noise, so it gets only the spans that a voice detector selects."""
        samples = read_audio(path)
        clips = [
            np.concatenate([samples[slice(*span)] for span in clip])
            for clip in group_into_clips(_detect_speech(samples))
        ]
        if transcript := " ".join(word for clip in clips for word in self._transcribe_clip(clip).split()):
            return transcript
        raise AltransError(f"{path} holds no speech")

    @cached_property
    def _whisper(self) -> tuple[Any, Any]:
        name, device = self._name, select_device()
        with translate_load_errors(name):
            if transformers.AutoConfig.from_pretrained(fetch_pretrained(name)).model_type != "whisper":
                raise ValueError("it is not a Whisper model")
            processor = transformers.WhisperProcessor.from_pretrained(
                fetch_pretrained(name, PROCESSOR, TOKENIZER)
            )
        model_class = transformers.WhisperForConditionalGeneration
        return processor, load_frozen_model(model_class, name, select_dtype(device), device=device)

    def _transcribe_clip(self, clip: NDArray[np.float32]) -> str:
        processor, model = self._whisper
        features = processor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        # Language detection mistakes a strong accent for the speaker's first language.
        options = {"language": "en", "task": "transcribe"} if model.generation_config.is_multilingual else {}
        [tokens] = model.generate(features.to(model.device, model.dtype), **options)
        return processor.decode(tokens, skip_special_tokens=True)


def _detect_speech(samples: NDArray[np.float32]) -> list[Span]:
    thread_count = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(thread_count)  # Importing silero_vad sets one thread for the whole process.
    spans = silero_vad.get_speech_timestamps_sequence(
        samples,
        silero_vad.load_silero_vad(sequence=True),
        sampling_rate=SAMPLE_RATE,
        max_speech_duration_s=_CLIP_SECONDS - 1,
        min_silence_duration_ms=_MIN_SILENCE_MS,
        speech_pad_ms=_PADDING_MS,
    )
    return [(span["start"], span["end"]) for span in spans]


def group_into_clips(spans: Sequence[Span]) -> Iterator[Sequence[Span]]:
    """Consecutive spans that fit in Whisper's input window.

    Whisper ends every clip with a full stop, so each clip ends at the longest pause in its second half.
    """
    while spans:
        window_fractions = np.cumsum([end - start for start, end in spans]) / (_CLIP_SECONDS * SAMPLE_RATE)
        count = max(int((window_fractions <= 1).sum()), 1)
        if count < len(spans):
            ends = [n for n in range(1, count) if window_fractions[n - 1] >= 0.5] + [count]
            count = max(reversed(ends), key=lambda n: spans[n][0] - spans[n - 1][1])
        yield spans[:count]
        spans = spans[count:]
