"""The attention maps of a document's visual edits."""

import numpy as np

from altrans.checker.checker import Checker, CorrectionResult, ImageInput, extract_still_images
from altrans.checker.documents.segments import Document
from altrans.media.attention import AttentionMap, draw_attention_maps
from altrans.media.pictures import read_picture

MAX_ATTENTION_MAPS = 24


def draw_attention(
    checker: Checker, document: Document, result: CorrectionResult, image: ImageInput
) -> bytes:
    """Return a PNG file with the first `MAX_ATTENTION_MAPS` visual edits, or the plain image if there are none."""
    stills = list(map(read_picture, extract_still_images(image)))
    maps = []
    for source_edit in [edit for edit in result.edits if edit.kind == "picture"][:MAX_ATTENTION_MAPS]:
        segment, edit = document.find_segment_edit(source_edit)
        still = stills[result.frame_indices.get(source_edit.start, 0)]
        title = f"{segment.text[edit.start : edit.end]} → {edit.replacement}"
        maps.append(AttentionMap(title, still, checker.attention(segment.text, still, edit)))
    return draw_attention_maps(maps or [AttentionMap("No picture edits", stills[0], np.ones((1, 1)))])
