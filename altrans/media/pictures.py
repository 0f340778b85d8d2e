"""Decoding an image as a viewer displays it, and converting it to the input of an image encoder."""

import io
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from altrans.errors import AltransError

IMAGE_SIZE = 224
"""The height and width of an encoder's input."""

MAX_FILE_MEGABYTES = 100
MAX_MEGAPIXELS = 80
MAX_DECODED_SIZE = 1024
"""Larger images are downscaled to this, which lets a JPEG be decoded at a fraction of its resolution."""

# An allowlist, because Pillow decodes some other formats (EPS) by running a program on the file.
_FORMATS = ("JPEG", "PNG", "HEIF", "WEBP", "AVIF", "GIF", "BMP", "TIFF")

register_heif_opener()
# `read_picture` refuses such images itself. `warnings.catch_warnings` would not be thread-safe.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read_picture(source: Path | str | bytes | Image.Image) -> Image.Image:
    """Return an upright RGB image within `MAX_DECODED_SIZE`, composited on white. A decoded image passes through."""
    if isinstance(source, Image.Image):
        return source
    name = "the image" if isinstance(source, bytes) else f"image {source}"
    content = source if isinstance(source, bytes) else read_image_bytes(Path(source))
    _check_file_size(len(content), name)
    size_error = AltransError(f"{name} has more than {MAX_MEGAPIXELS} megapixels; scale it down")
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MAX_MEGAPIXELS * 1e6:
            raise size_error
        return _decode_image(image)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise size_error from None
    except UnidentifiedImageError:
        raise AltransError(f"{name} is corrupt, or is not one of {', '.join(_FORMATS)}") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise AltransError(f"{name} is corrupt: {' '.join(str(error).split())}") from error


def read_image_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise AltransError(f"image {path} {'is not a file' if path.exists() else 'does not exist'}")
        _check_file_size(path.stat().st_size, f"image {path}")
        return path.read_bytes()
    except OSError as error:
        raise AltransError(f"image {path} cannot be read: {error.strerror}") from error


def to_pixels(picture: Image.Image) -> NDArray[np.float32]:
    """Return [3, IMAGE_SIZE, IMAGE_SIZE] in [0, 1]. Nothing is cropped, since the text may describe the edges."""
    square = picture.convert("RGB").resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC)
    return np.ascontiguousarray(np.asarray(square).transpose(2, 0, 1), dtype=np.float32) / np.float32(255)


def _check_file_size(size_bytes: int, name: str) -> None:
    if size_bytes > MAX_FILE_MEGABYTES * 1e6:
        raise AltransError(f"{name} is larger than {MAX_FILE_MEGABYTES} MB; scale it down")


def _decode_image(image: Image.Image) -> Image.Image:
    scale = min(1, MAX_DECODED_SIZE / max(image.size))
    image.draft(None, (max(1, int(image.width * scale)), max(1, int(image.height * scale))))
    # `exif_transpose` serializes the other tags again and fails on a damaged one, so they are removed first.
    tags = image.getexif()
    for tag in set(tags) - {ExifTags.Base.Orientation}:
        del tags[tag]
    ImageOps.exif_transpose(image, in_place=True)
    image = _composite_on_white(_convert_to_8_bit(image))
    image.thumbnail((MAX_DECODED_SIZE, MAX_DECODED_SIZE))
    return image


def _convert_to_8_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips 16-bit and float values instead of scaling them."""
    if image.mode.startswith("I"):
        return Image.fromarray((np.asarray(image).clip(0, 0xFFFF) >> 8).astype(np.uint8))
    if image.mode == "F":
        return Image.fromarray((np.nan_to_num(np.asarray(image)).clip(0, 1) * 255).astype(np.uint8))
    return image


def _composite_on_white(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image.convert("RGB")
    foreground, background = image.convert("RGBA"), Image.new("RGB", image.size, "white")
    background.paste(foreground, mask=foreground)
    return background
