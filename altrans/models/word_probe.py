"""A linear probe from cached image features to the words of the images' captions."""

import argparse
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from altrans.data.licenses import License
from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.models.picture_config import PictureConfig
from altrans.models.picture_features import PictureFeatures
from altrans.models.tensor_files import read_tensor_file, write_tensor_file
from altrans.models.vision.caption_words import get_content_lemma
from altrans.settings import Settings, validate_settings
from altrans.text.alignment import split_word_texts

_MIN_IMAGES_PER_WORD = 3
_MAX_WORDS = 2000
_METADATA_KEY = "word_probe"


class _ProbeMetadata(Settings):
    format_version: Literal[1]
    picture: PictureConfig
    license: License
    words: tuple[str, ...]


class WordProbe:
    """Predicts which lemmas an image's captions contain. With cached features, it needs only NumPy."""

    def __init__(self, metadata: _ProbeMetadata, tensors: Mapping[str, np.ndarray]) -> None:
        self.config, self.terms, self.words = metadata.picture, metadata.license, metadata.words
        self._metadata = metadata
        # Rounded to the stored precision, so that saving changes no score.
        self._tensors = {name: array.astype(np.float16).astype(np.float32) for name, array in tensors.items()}
        self.features = PictureFeatures(self.config)

    @classmethod
    def fit(cls, records: Iterable[Record], config: PictureConfig, terms: License = "unknown") -> Self:
        """Fit on the records that have an image: on their corrections, or else on their drafts."""
        from altrans.models.vision.word_regression import fit_log_odds

        lemmas = _collect_lemmas(records)
        images, words = _shuffle_paths(lemmas), _build_vocabulary(lemmas.values())
        occurrences = np.array([[word in lemmas[image] for word in words] for image in images])
        tensors = fit_log_odds(_pool_features(PictureFeatures(config)(images)), occurrences)
        return cls(_ProbeMetadata(format_version=1, picture=config, license=terms, words=words), tensors)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return cls(*read_tensor_file(path, _METADATA_KEY, _ProbeMetadata, version_key="format_version"))

    def save(self, path: Path | str) -> None:
        write_tensor_file(path, _METADATA_KEY, self._metadata, self._tensors)

    def compute_log_odds(self, images: Sequence[Path]) -> NDArray[np.float32]:
        """[images, words]: the log-odds that a caption contains each word, minus the word's prior log-odds."""
        centered = _pool_features(self.features(images)) - self._tensors["centre"]
        return centered @ self._tensors["components"] @ self._tensors["weight"] + self._tensors["bias"]


def _pool_features(features: np.ndarray) -> np.ndarray:
    """[images, 2 * width]: row 0 and the mean of the cells, since a word may match any cell."""
    return np.concatenate([features[:, 0], features[:, 1:].mean(1)], axis=1)


def _collect_lemmas(records: Iterable[Record]) -> dict[Path, set[str]]:
    lemmas: dict[Path, set[str]] = defaultdict(set)
    for record in records:
        if record.picture is not None:
            for caption in record.corrections or (record.draft,):
                lemmas[record.picture].update(filter(None, map(get_content_lemma, split_word_texts(caption))))
    return lemmas


def _build_vocabulary(lemmas_by_image: Iterable[set[str]]) -> tuple[str, ...]:
    counts = Counter(lemma for lemmas in lemmas_by_image for lemma in sorted(lemmas))
    words = sorted(word for word, count in counts.most_common(_MAX_WORDS) if count >= _MIN_IMAGES_PER_WORD)
    if not words:
        raise AltransError(
            f"a word probe needs a word in the captions of at least {_MIN_IMAGES_PER_WORD} images"
        )
    return tuple(words)


def _shuffle_paths(paths: Iterable[Path]) -> list[Path]:
    """An order that is independent of the images' content, and the same on every machine."""
    return sorted(paths, key=lambda path: (zlib.crc32(path.name.encode()), path))


def _sample_records(data: str, max_images: int | None) -> list[Record]:
    from altrans.data.corpus import read_records
    from altrans.data.sources import Source

    records = read_records(Source(path=data))
    selected = set(_shuffle_paths({record.picture for record in records if record.picture})[:max_images])
    return [record for record in records if record.picture in selected]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description="Fit a word probe on the training splits of captioned images."
    )
    parser.add_argument("data", nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--encoder", default=PictureConfig().encoder)
    parser.add_argument("--max-pictures", type=int, help="the maximum number of images from each source")
    parser.add_argument("--terms", choices=get_args(License), default="unknown", help="the data's license")
    options = parser.parse_args(arguments)
    if options.max_pictures is not None and options.max_pictures < 1:
        parser.error(f"--max-pictures must be at least 1, got {options.max_pictures}")
    try:
        config = validate_settings(PictureConfig, {"encoder": options.encoder})
        records = [record for data in options.data for record in _sample_records(data, options.max_pictures)]
        probe = WordProbe.fit(records, config, options.terms)
        probe.save(options.out)
    except (AltransError, OSError) as error:
        sys.exit(str(error))
    print(f"{options.out}: {len(probe.words)} words from {len({r.picture for r in records})} images")


if __name__ == "__main__":
    main()
