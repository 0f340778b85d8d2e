import open_clip
import pytest
import torch
from media.pictures_for_tests import write_image
from PIL import Image
from safetensors.torch import save_file

from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.rewards.judge import Revision
from altrans.rewards.visual import MAX_VISUAL_SCORE
from altrans.rewards.visual_clip import OpenClipJudge

pytestmark = pytest.mark.slow

ARCHITECTURE = "ViT-S-32-alt"


@torch.no_grad()
def test_score_is_clipped_change_in_clip_logit(tmp_path):
    torch.manual_seed(0)
    model, _, preprocess = open_clip.create_model_and_transforms(ARCHITECTURE)
    image = write_image(tmp_path / "red.png", "red")
    texts = ["A cat runs.", "A dog runs."]
    [logits], _ = model.eval().get_logits(preprocess(Image.open(image))[None], open_clip.tokenize(texts))
    change = (logits[1] - logits[0]).item()
    revisions = [
        Revision(Record(texts[0], picture=image), texts[1]),
        Revision(Record(texts[0]), texts[1]),
        Revision(Record(texts[1], picture=image), texts[0]),
    ]

    def compute_scores():
        save_file(model.state_dict(), tmp_path / "clip.safetensors")
        return OpenClipJudge(ARCHITECTURE, tmp_path / "clip.safetensors")(revisions)

    assert abs(change) > 0.01
    assert compute_scores() == pytest.approx([change, 0, -change], abs=1e-4)
    model.logit_scale.fill_(12)
    assert sorted(compute_scores()) == [-MAX_VISUAL_SCORE, 0, MAX_VISUAL_SCORE]


def test_missing_weights_raise():
    with pytest.raises(AltransError, match=r"cannot load .*[Rr]equired"):
        OpenClipJudge(ARCHITECTURE, "")
