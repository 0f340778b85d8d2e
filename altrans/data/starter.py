"""The bundled corpus: model-written essays, and rendered images of colored shapes with template captions."""

import itertools
import math
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from PIL import Image, ImageDraw

from altrans.data.readers.captions import collate_captions, create_caption_record
from altrans.data.readers.essays import split_into_sentences
from altrans.data.readers.text_io import read_resource_text
from altrans.data.records import Record
from altrans.data.splits import compute_digest
from altrans.files import get_cache_directory, write_atomically
from altrans.text.actions import capitalize

Point = tuple[float, float]

_ESSAY = re.compile(r"^# (.+)\n(.+)$", re.MULTILINE)
_CORRECTION = re.compile(r"\{([^>}]*)>([^}]*)\}")

_IMAGE_COUNT = 300
_CAPTIONS_PER_IMAGE = 4
_IMAGE_SIZE_PX = 224
_OVERSAMPLING = 2

_COLORS = {
    "red": "#dc1e1e",
    "blue": "#1e50e6",
    "green": "#19a037",
    "yellow": "#fadc14",
    "orange": "#fa820a",
    "purple": "#8c28be",
}
_BACKGROUNDS = {"white": "#ffffff", "black": "#000000", "grey": "#a0a0a0"}
_NUMERALS = {2: "two", 3: "three", 4: "four"}
_CAPTION_TEMPLATES = (
    "{shapes} on a {background} background.",
    "There {be} {shapes} in the picture.",
    "The picture shows {shapes}.",
    "I can see {shapes} on a {background} background.",
    "Someone has drawn {shapes} on {background} paper.",
    "This is a simple drawing of {shapes}.",
    "The background is {background}, and there {be} {shapes} on it.",
    "The {noun} in this picture {be} {color}.",
    "In this picture, we can see {shapes}.",
    "{shapes} {have} been painted on a {background} wall.",
)


def _make_polygon(vertex_count: int, inner_radius: float = 1.0) -> list[Point]:
    """Vertices on the unit circle, starting at the top. Every second vertex lies at `inner_radius`."""
    radii = itertools.cycle((1.0, inner_radius))
    angles = (math.tau * index / vertex_count for index in range(vertex_count))
    return [(radius * math.sin(a), -radius * math.cos(a)) for a, radius in zip(angles, radii, strict=False)]


def _make_heart() -> list[Point]:
    angles = [math.tau * step / 60 for step in range(60)]
    heights = (sum(k * math.cos(n * a) for n, k in enumerate((13, -5, -2, -1), 1)) for a in angles)
    return [(math.sin(a) ** 3, -height / 17) for a, height in zip(angles, heights, strict=True)]


_OUTLINES = {
    "circle": _make_polygon(72),
    "square": [(-0.8, -0.8), (0.8, -0.8), (0.8, 0.8), (-0.8, 0.8)],
    "triangle": [(0.0, -0.9), (1.0, 0.8), (-1.0, 0.8)],
    "star": _make_polygon(10, inner_radius=0.42),
    "heart": _make_heart(),
}


class _ShapeScene(NamedTuple):
    shape: str
    color: str
    background: str
    placements: list[tuple[float, float, float]]
    """Each shape's x, y and radius, as fractions of the image size."""

    captions: list[str]


def load_starter_records() -> dict[str, list[Record]]:
    """Return the records of each subset, keyed by its name in model cards."""
    return {
        "starter corrected essays (model-written)": list(_read_essays("starter_corrected.txt")),
        "starter clean essays (model-written)": list(_read_essays("starter_clean.txt")),
        "starter drawings (model-written captions)": _generate_caption_records(),
    }


def _read_essays(resource_name: str) -> Iterator[Record]:
    for title, text in _ESSAY.findall(read_resource_text(resource_name)):
        draft, correction = _CORRECTION.sub(r"\1", text), _CORRECTION.sub(r"\2", text)
        corrections = () if draft == correction else (correction,)
        essay = Record(draft, corrections, clean=not corrections, group=title, origin=f"starter: {title}")
        yield from split_into_sentences(essay)


def _generate_caption_records() -> list[Record]:
    """Images that are missing from the cache are rendered into it."""
    scenes = {f"drawing-{index:03}.png": scene for index, scene in enumerate(_sample_scenes())}
    cache_key = compute_digest(repr((scenes, _OUTLINES, _COLORS, _BACKGROUNDS, _IMAGE_SIZE_PX)))
    directory = get_cache_directory("starter") / cache_key
    with FileLock(directory.with_suffix(".lock")):
        for name, scene in scenes.items():
            if not (directory / name).exists():
                _render_scene(scene, directory / name)
    return collate_captions(
        create_caption_record(caption, directory / name, f"starter: {name}")
        for name, scene in scenes.items()
        for caption in scene.captions
    )


def _sample_scenes() -> Iterator[_ShapeScene]:
    """Every (shape, color) pair is equally frequent, so that neither predicts the other."""
    rng = random.Random(0)
    for shape, color in itertools.islice(
        itertools.cycle(itertools.product(_OUTLINES, _COLORS)), _IMAGE_COUNT
    ):
        background = rng.choice(list(_BACKGROUNDS))
        placements = _sample_placements(rng.choice([1, 1, 1, *_NUMERALS]), rng)
        values = {"background": background, "color": color, **_inflect_phrases(shape, color, len(placements))}
        templates = rng.sample(_CAPTION_TEMPLATES, _CAPTIONS_PER_IMAGE)
        captions = [capitalize(template.format(**values)) for template in templates]
        yield _ShapeScene(shape, color, background, placements, captions)


def _sample_placements(count: int, rng: random.Random) -> list[tuple[float, float, float]]:
    """One large shape, or several in separate quadrants."""
    if count == 1:
        return [(rng.uniform(0.4, 0.6), rng.uniform(0.4, 0.6), rng.uniform(0.26, 0.38))]
    quadrants = rng.sample(list(itertools.product((0.26, 0.74), repeat=2)), count)
    radius = rng.uniform(0.16, 0.2)
    return [(x + rng.uniform(-0.03, 0.03), y + rng.uniform(-0.03, 0.03), radius) for x, y in quadrants]


def _inflect_phrases(shape: str, color: str, count: int) -> dict[str, str]:
    if count == 1:
        article = "an" if color[0] in "aeiou" else "a"
        return {"shapes": f"{article} {color} {shape}", "noun": shape, "be": "is", "have": "has"}
    numeral = _NUMERALS[count]
    return {
        "shapes": f"{numeral} {color} {shape}s",
        "noun": f"{numeral} {shape}s",
        "be": "are",
        "have": "have",
    }


def _render_scene(scene: _ShapeScene, path: Path) -> None:
    size = _IMAGE_SIZE_PX * _OVERSAMPLING
    image = Image.new("RGB", (size, size), _BACKGROUNDS[scene.background])
    for x, y, radius in scene.placements:
        outline = [((x + radius * dx) * size, (y + radius * dy) * size) for dx, dy in _OUTLINES[scene.shape]]
        ImageDraw.Draw(image).polygon(outline, fill=_COLORS[scene.color])
    with write_atomically(path) as temporary_path:
        image.reduce(_OVERSAMPLING).save(temporary_path)
