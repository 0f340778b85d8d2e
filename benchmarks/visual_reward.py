"""The visual reward on SugarCrepe, with shuffled-image and shorter-caption baselines.

SugarCrepe is a test set: do not tune on it.
"""

import argparse
import json
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np

from altrans.data.corruption.operations import TaggedSentence
from altrans.data.records import Record
from altrans.rewards.judge import Judge, Revision
from altrans.rewards.visual import PictureMatchJudge

SUBSETS = ("replace_obj", "replace_att", "replace_rel", "swap_obj", "swap_att", "add_obj", "add_att")


class Pair(NamedTuple):
    true: str
    negative: str
    image: Path


def read_pairs(file: Path, images: Path) -> list[Pair]:
    rows = json.loads(file.read_text()).values()
    return [Pair(row["caption"], row["negative_caption"], images / row["filename"]) for row in rows]


def shuffle_images(pairs: list[Pair]) -> list[Pair]:
    images = sorted({pair.image for pair in pairs})
    random.Random(0).shuffle(images)
    permutation = dict(zip(images, images[1:] + images[:1], strict=True))
    return [pair._replace(image=permutation[pair.image]) for pair in pairs]


def score_both_directions(judge: Judge, pairs: list[Pair]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rewards for editing the negative caption into the true one, and for the reverse."""
    correction_rewards = judge(
        [Revision(Record(negative, picture=image), true) for true, negative, image in pairs]
    )
    corruption_rewards = judge(
        [Revision(Record(true, picture=image), negative) for true, negative, image in pairs]
    )
    return np.array(correction_rewards), np.array(corruption_rewards)


def compute_accuracy(margins: np.ndarray) -> float:
    """The fraction of positive margins. A tie counts as half."""
    return float((np.sign(margins).mean() + 1) / 2)


def evaluate_judge(judge: Judge, pairs: list[Pair]) -> dict[str, float]:
    correction_rewards, corruption_rewards = score_both_directions(judge, pairs)
    fractions = {
        "judge": compute_accuracy(correction_rewards - corruption_rewards),
        "shuffled_images": compute_accuracy(
            np.subtract(*score_both_directions(judge, shuffle_images(pairs)))
        ),
        "shorter_wins": compute_accuracy(
            np.array([len(p.negative.split()) - len(p.true.split()) for p in pairs])
        ),
        "ties": np.mean(correction_rewards == corruption_rewards),
        "correction_rewarded": np.mean(correction_rewards > 0),
        "corruption_rewarded": np.mean(corruption_rewards > 0),
    }
    return {"pairs": len(pairs)} | {
        name: round(100 * float(fraction), 1) for name, fraction in fractions.items()
    }


def compare_noun_list(judge: Judge, pairs: list[Pair]) -> dict[str, float]:
    """Compare the reward of the true caption with that of a list of all nouns in the image's captions."""
    nouns: dict[Path, dict[str, None]] = {}
    for pair in pairs:
        sentence = TaggedSentence(pair.true)
        tagged = zip(sentence.lower, sentence.tags, strict=True)
        nouns.setdefault(pair.image, {}).update({word: None for word, tag in tagged if tag == "noun"})
    sentences, _ = score_both_directions(judge, pairs)
    lists, _ = score_both_directions(
        judge, [pair._replace(true=" ".join(nouns[pair.image])) for pair in pairs]
    )
    return {
        "true_sentence": round(float(sentences.mean()), 2),
        "list": round(float(lists.mean()), 2),
        "list_scores_higher": round(100 * float(np.mean(lists > sentences)), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sugarcrepe", type=Path, help="the directory of its seven JSON files")
    parser.add_argument("images", type=Path, help="the directory of COCO's val2017 photographs")
    parser.add_argument("--aligner", type=Path, help="instead of the shipped one")
    parser.add_argument("--probe", type=Path, help="instead of an aligner")
    options = parser.parse_args()
    judge = PictureMatchJudge(options.probe, options.aligner)
    subsets = {
        subset: read_pairs(options.sugarcrepe / f"{subset}.json", options.images) for subset in SUBSETS
    }
    report = {subset: evaluate_judge(judge, pairs) for subset, pairs in subsets.items()}
    print(json.dumps(report | {"listed_nouns": compare_noun_list(judge, subsets["replace_obj"])}))


if __name__ == "__main__":
    main()
