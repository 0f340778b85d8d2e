import io

import numpy as np
import pytest
from PIL import Image

from altrans.media.attention import AttentionMap, draw_attention_maps, overlay_attention

WIDE_IMAGE = Image.new("RGB", (300, 100), (200, 0, 0))
WEIGHTS = np.array([[0, 0, 4.0], [0, 0, 0], [2.0, 0, 0]])


def test_weights_cover_the_whole_image():
    overlay = overlay_attention(WIDE_IMAGE, WEIGHTS)
    corners = [overlay.getpixel(corner)[0] for corner in ((299, 0), (0, 99), (0, 0), (299, 99))]
    assert overlay.size == WIDE_IMAGE.size
    assert corners == [200, 120, 40, 40]


@pytest.mark.parametrize(("weight", "red"), [(0.01, 200), (0, 40)])
def test_uniform_weights_show_no_peak(weight, red):
    assert overlay_attention(WIDE_IMAGE, np.full((2, 2), weight)).getcolors() == [(300 * 100, (red, 0, 0))]


def test_each_map_gets_a_panel_and_titles_are_not_parsed_as_math():
    blue = Image.new("RGB", WIDE_IMAGE.size, (0, 0, 200))
    maps = [
        AttentionMap(r"$\nosuch$ → dog", WIDE_IMAGE, np.ones((1, 1))),
        AttentionMap("snow → sand", blue, np.ones((1, 1))),
    ]
    figure = Image.open(io.BytesIO(draw_attention_maps(maps)), formats=["PNG"]).convert("RGB")
    panels = [figure.getpixel((figure.width * quarter // 4, figure.height // 2)) for quarter in (1, 3)]
    assert panels == [(200, 0, 0), (0, 0, 200)]
