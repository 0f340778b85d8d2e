"""The paper's recipe, and a short run on each of its data sets. No Ray is started."""

import io
import json
import tarfile
from pathlib import Path

import pytest
import torch
from media.pictures_for_tests import save_tiny_dinov2, write_image
from safetensors.torch import save_file

from altrans.agents.policy import read_weights
from altrans.cluster.config import load_config
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.train.launch import run_training
from altrans.data.corpus import load_corpus, read_records
from altrans.data.sources import Source
from altrans.data.starter import load_starter_records
from altrans.models.manifest import Manifest

pytestmark = pytest.mark.slow

SENTENCES = [
    record.draft
    for records in load_starter_records().values()
    for record in records
    if record.clean and not record.picture
]
SHORT_RUN = ["rl.epochs=0", "convex.epochs=0", "warm_start.evaluations=1", "held_out.max_sentences=4"]
SHORT_RUN += ["warm_start.later_pass_share=0", "warm_start.unchanged_share=1"]


@pytest.fixture(autouse=True)
def _isolate_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ALTRANS_CACHE", str(tmp_path_factory.getbasetemp() / "paper-cache"))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    from transformers import BertConfig, BertForMaskedLM, BertTokenizer

    directory = tmp_path_factory.mktemp("bert")
    tokenizer = BertTokenizer(do_lower_case=False, model_max_length=512)
    tokenizer = tokenizer.train_new_from_iterator(SENTENCES, 1000, show_progress=False)
    tokenizer.save_pretrained(directory)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertForMaskedLM(BertConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(directory)
    return directory


@pytest.fixture(scope="module")
def dinov2(tmp_path_factory):
    return save_tiny_dinov2(tmp_path_factory.mktemp("dinov2"))


def write_coco(directory, captions):
    """`captions` holds a list for each image."""
    images = [
        {"id": n, "file_name": write_image(directory / f"{n}.png", "red", n).name}
        for n in range(len(captions))
    ]
    annotations = [{"image_id": n, "caption": text} for n, texts in enumerate(captions) for text in texts]
    (directory / "captions.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return directory / "captions.json"


def test_split_is_70_15_15_by_image(tmp_path):
    config = load_config("paper", options={"data": [write_coco(tmp_path, [["A dog.", "A pet."]] * 400)]})
    corpus = load_corpus(config.data, config.valid, config.held_out.fraction, config.held_out.test_fraction)
    splits = [
        {record.picture for record in split}
        for split in (corpus.sources[0].records, corpus.held_out, corpus.test)
    ]
    assert [len(split) / 400 for split in splits] == pytest.approx([0.7, 0.15, 0.15], abs=0.04)
    assert sum(map(len, splits)) == len(set.union(*splits)) == 400


def test_recipe_trains_bert_and_vgg19_and_excludes_test_split(bert, tmp_path):
    from torchvision.models import vgg

    network = vgg.make_layers(vgg.cfgs["E"])
    save_file(
        {f"features.{key}": value for key, value in network.state_dict().items()}, tmp_path / "v.safetensors"
    )
    captions = [
        [f"{animal} {text}" for text in SENTENCES[:64]] for animal in ("Dog:", "Cat:", "Cow:", "Hen:")
    ]
    overrides = [
        f"network.encoder={bert}",
        f"pictures.weights={tmp_path}/v.safetensors",
        "warm_start.epochs=1",
    ]
    config = load_config("paper", SHORT_RUN + overrides, {"data": [write_coco(tmp_path, captions)]})
    run = RunDirectory(run_training(config, tmp_path / "run"))

    assert Manifest.from_directory(run.policy).vision.width == 512
    assert [row["sentences"] for row in run.read_metrics() if row["phase"] == "warm_start"][:2] == [64, 128]
    test = read_records(Source(path=str(run.test)))
    assert any(record.corrections != (record.draft,) for record in test)
    corpus = load_corpus(config.data, (), 0.15, 0.15)
    used_images = {record.picture for record in (*corpus.sources[0].records, *corpus.held_out)}
    assert {record.picture for record in test} == set(tmp_path.glob("*.png")) - used_images


def write_coco_sample(data, directory):
    """The first twelve photographs."""
    document = json.loads((data / "coco/annotations/captions_train2017.json").read_text())
    image_ids = {image["id"] for image in document["images"][:12]}
    document["annotations"] = [item for item in document["annotations"] if item["image_id"] in image_ids]
    (directory / "captions_train2017.json").write_text(json.dumps(document))
    return f"{directory},pictures={data}/coco"


def write_visual_genome_sample(data, directory):
    """The sample comes without its images, so synthetic ones take their file names."""
    images = json.loads((data / "visual_genome/region_descriptions.json").read_text())[:4]
    (directory / "VG_100K").mkdir()
    for image in images:
        write_image(directory / f"VG_100K/{image['id']}.jpg", "green", image["id"])
    (directory / "region_descriptions.json").write_text(json.dumps(images))
    return directory


def write_wikitext_sample(data, directory):
    lines = (data / "wikitext2/wiki.train.first1MB.raw").read_text("utf-8").splitlines(keepends=True)
    (directory / "wiki.train.raw").write_text("".join(lines[:20] + lines[60:70]), "utf-8")
    return directory


def write_openwebtext_sample(data, directory):
    """A tar archive of compressed tar archives of documents."""

    def pack_tar(members, mode):
        with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        return file.getvalue()

    documents = {f"{n:07}-{n:032x}.txt": " ".join(SENTENCES[n:80:8]).encode() for n in range(8)}
    subsets = {"openwebtext/urlsf_subset00-1_data.xz": pack_tar(documents, "w:xz")}
    (directory / "urlsf_subset00.tar").write_bytes(pack_tar(subsets, "w"))
    return directory


@pytest.mark.parametrize(
    ("sample", "has_images"),
    [
        (write_coco_sample, True),
        ("refcoco/refcocog_val.json", True),
        (write_visual_genome_sample, True),
        ("conceptual_captions/cc12m.from_shard.tsv", False),
        ("conceptual_captions/cc12m-train-0000.tar", True),
        (write_wikitext_sample, False),
        (write_openwebtext_sample, False),
    ],
)
def test_short_run_trains_on_each_paper_dataset(sample, has_images, bert, dinov2, request, tmp_path):
    data = Path() if sample is write_openwebtext_sample else request.getfixturevalue("public_data")
    (directory := tmp_path / "sample").mkdir()
    source = sample(data, directory) if callable(sample) else data / sample
    overrides = [f"network.encoder={bert}", f"pictures.encoder={dinov2}", "warm_start.epochs=1"]
    config = load_config("paper", SHORT_RUN + overrides, {"data": [source]})
    run = RunDirectory(run_training(config, tmp_path / "run"))

    [corpus_source] = load_corpus(config.data, (), 0.15, 0.15).sources
    assert run.read_metrics()[-1]["sentences"] >= len(corpus_source.records) >= 15
    assert read_weights(run.policy)["shape.weight"].any()  # They start at 0.
    assert bool(Manifest.from_directory(run.policy).vision) == has_images
