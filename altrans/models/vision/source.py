"""Image features for a list of records, of which only some have images."""

from collections.abc import Callable, Sequence
from pathlib import Path

from altrans.data.records import Record
from altrans.text.features import FloatArray

ImageSource = Callable[[Sequence[Path]], FloatArray]
"""Maps paths to V [images, regions, width]."""


def load_record_features(records: Sequence[Record], source: ImageSource | None) -> list[FloatArray | None]:
    """None for a record without an image, and for every record if `source` is None."""
    paths = list({record.picture: None for record in records if record.picture})
    features = dict(zip(paths, source(paths), strict=True)) if source and paths else {}
    return [features.get(record.picture) if record.picture else None for record in records]
