import io
import os

import numpy as np
import pytest
from PIL import ExifTags, Image

from altrans.errors import AltransError
from altrans.media.pictures import MAX_DECODED_SIZE, MAX_FILE_MEGABYTES, read_picture, to_pixels


def encode_image(image, file_format, **options):
    buffer = io.BytesIO()
    image.save(buffer, file_format, **options)
    return buffer.getvalue()


def create_red_blue_image():
    image = Image.new("RGB", (128, 64), "blue")
    image.paste("red", (0, 0, 64, 64))
    return image


@pytest.mark.parametrize("file_format", ["JPEG", "HEIF", "PNG", "WEBP", "TIFF"])
def test_exif_orientation_is_applied(file_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image = read_picture(encode_image(create_red_blue_image(), file_format, exif=exif.tobytes()))
    assert image.size == (64, 128)
    assert image.getpixel((32, 10)) == pytest.approx((255, 0, 0), abs=12)
    assert image.getpixel((32, 118)) == pytest.approx((0, 0, 255), abs=12)


def test_damaged_exif_tag_is_ignored():
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Make: "Phone"})
    make, resolution = b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02"  # A numeric tag with the type ASCII.
    content = encode_image(
        create_red_blue_image(), "JPEG", exif=exif.tobytes().replace(make, resolution), dpi=(72, 72)
    )
    assert resolution in content
    assert read_picture(content).size == (64, 128)


@pytest.mark.parametrize(
    ("mode", "color", "file_format", "options", "expected"),
    [
        ("RGBA", (0, 0, 0, 0), "PNG", {}, (255, 255, 255)),
        ("RGBA", (255, 0, 0, 128), "PNG", {}, (255, 127, 127)),
        ("LA", (0, 0), "PNG", {}, (255, 255, 255)),
        ("P", 0, "GIF", {"transparency": 0}, (255, 255, 255)),
        ("L", 90, "JPEG", {}, (90, 90, 90)),
        ("1", 1, "BMP", {}, (255, 255, 255)),
        ("I;16", 0x8000, "PNG", {}, (128, 128, 128)),
        ("I;16B", 0x4000, "TIFF", {}, (64, 64, 64)),
        ("F", 0.5, "TIFF", {}, (127, 127, 127)),
        ("CMYK", (0, 255, 255, 0), "JPEG", {}, (255, 0, 0)),
        ("RGB", (0, 128, 0), "AVIF", {}, (0, 128, 0)),
    ],
)
def test_every_mode_is_converted_to_rgb(mode, color, file_format, options, expected):
    image = read_picture(encode_image(Image.new(mode, (16, 16), color), file_format, **options))
    assert image.mode == "RGB"
    assert image.getpixel((8, 8)) == pytest.approx(expected, abs=3)


def test_large_image_is_downscaled_with_its_aspect_ratio():
    image = read_picture(encode_image(Image.new("L", (8000, 6000), 200), "JPEG"))
    assert image.size == (MAX_DECODED_SIZE, MAX_DECODED_SIZE * 3 // 4)


def test_path_string_and_bytes_agree(tmp_path):
    path = tmp_path / "flag.png"
    create_red_blue_image().save(path)
    images = [read_picture(source).tobytes() for source in (path, str(path), path.read_bytes())]
    assert images == [create_red_blue_image().tobytes()] * 3


def test_pixels_are_channels_first_and_keep_the_edges():
    image = Image.new("RGB", (900, 300), "blue")
    image.paste("red", (0, 0, 50, 300))
    pixels = to_pixels(image)
    assert pixels.shape == (3, 224, 224)
    assert pixels.dtype == np.float32
    assert pixels[:, 100, 0].tolist() == [1, 0, 0]
    assert pixels[:, 100, -1].tolist() == [0, 0, 1]


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "HEIF", "WEBP"])
def test_truncated_file_gives_a_one_line_error(file_format):
    content = encode_image(Image.effect_noise((64, 64), 50).convert("RGB"), file_format)
    with pytest.raises(AltransError, match=r"\Athe image is corrupt.*\Z"):
        read_picture(content[: len(content) // 2])


@pytest.mark.parametrize("content", [b"", b"an essay", encode_image(create_red_blue_image(), "EPS")], ids=len)
def test_other_files_are_refused(content):
    with pytest.raises(AltransError, match="not one of JPEG"):
        read_picture(content)


def test_missing_file_and_directory_are_refused(tmp_path):
    with pytest.raises(AltransError, match=r"absent\.jpg does not exist"):
        read_picture(tmp_path / "absent.jpg")
    with pytest.raises(AltransError, match="is not a file"):
        read_picture(tmp_path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [9000, 10000, 20000])
def test_too_many_pixels_are_refused_from_the_header_alone(side):
    header = bytearray(encode_image(Image.new("RGB", (1, 1)), "BMP"))
    header[18:26] = side.to_bytes(4, "little") * 2
    with pytest.raises(AltransError, match="more than 80 megapixels"):
        read_picture(bytes(header))


def test_file_over_the_size_limit_is_refused(tmp_path):
    path = tmp_path / "huge.jpg"
    path.touch()
    os.truncate(path, MAX_FILE_MEGABYTES * 10**6 + 1)
    with pytest.raises(AltransError, match="larger than 100 MB"):
        read_picture(path)
