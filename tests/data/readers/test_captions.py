import json
import pickle

import pytest

from altrans.errors import AltransError


def make_coco_document(file_name, *captions):
    annotations = [{"image_id": 1, "caption": caption} for caption in captions]
    return {"images": [{"id": 1, "file_name": file_name}], "annotations": annotations}


def test_coco_is_read_from_its_directory(write_file, read_source, read_texts, tmp_path):
    image_path = write_file("train2017/1.jpg")
    write_file("val2017/2.jpg")
    document = make_coco_document("1.jpg", "a dog runs \n", "A puppy.")
    path = write_file("annotations/captions_train2017.json", document)
    write_file("annotations/captions_val2017.json", make_coco_document("2.jpg", "A cat."))
    write_file("annotations/instances_train2017.json", {"images": [], "annotations": [{"bbox": []}]})
    first, second = read_source(tmp_path)
    assert first.draft == "A dog runs."
    assert first.clean
    assert first.picture == image_path
    assert first.group == "1.jpg"
    assert first.fields["captions"] == ("A puppy.",)
    assert second.fields["captions"] == ("A dog runs.",)
    assert read_source(path) == [first, second]
    assert read_texts(tmp_path, "valid") == [("A cat.",)]


@pytest.mark.parametrize("is_json_lines", [False, True])
def test_karpathy_file_is_read_by_split(write_file, read_source, read_texts, load_sources, is_json_lines):
    splits = ("train", "restval", "val", "test")
    image_paths = [write_file(f"shots/{split}.jpg") for split in splits[:3]]
    images = [
        {
            "filepath": "shots",
            "filename": f"{split}.jpg",
            "split": split,
            "sentences": [{"raw": f"a {split} dog ."}],
        }
        for split in splits
    ]
    content = "\n".join(map(json.dumps, images)) if is_json_lines else {"dataset": "coco", "images": images}
    path = write_file("dataset_coco.json", content)
    assert read_texts(path) == [("A train dog.",), ("A restval dog.",)]
    assert [record.picture for record in read_source(path)] == image_paths[:2]
    assert read_texts(path, "valid") == [("A val dog.",)]
    assert load_sources(path).exclusions == [
        "dataset_coco.json: validation split (1 row)",
        "dataset_coco.json: test split (1 row)",
    ]


def test_flickr8k_follows_its_split_lists(write_file, read_texts, tmp_path):
    write_file("Flicker8k_Dataset/a.jpg")
    write_file("Flicker8k_Dataset/b.jpg")
    path = write_file("text/Flickr8k.token.txt", "a.jpg#0\tA dog 's ball , wet .\nb.jpg#0\tA cat .\n")
    write_file("text/Flickr_8k.trainImages.txt", "a.jpg\n")
    write_file("text/Flickr_8k.devImages.txt", "b.jpg\n")
    write_file("text/ExpertAnnotations.txt", "a.jpg\tb.jpg#0\t1\t1\t1\n")
    for source in (tmp_path, path):
        assert read_texts(source) == [("A dog's ball, wet.",)]
        assert read_texts(source, "valid") == [("A cat.",)]


def test_table_can_name_images(write_file, read_source):
    image_path = write_file("Images/a.jpg")
    first, _ = read_source(write_file("captions.txt", "image,caption\na.jpg,A dog .\na.jpg,A puppy .\n"))
    assert first.picture == image_path
    assert first.clean
    assert first.fields["captions"] == ("A puppy.",)


def test_image_folder_metadata_names_images(write_file, read_source):
    image_path = write_file("a.png")
    row = {"file_name": "a.png", "text": "A dog run."}
    assert read_source(write_file("metadata.jsonl", row))[0].picture == image_path
    assert read_source(write_file("scans.jsonl", row))[0].picture is None


def test_refcoco_finds_coco_images_by_id(write_file, read_source):
    image_path = write_file("coco/images/000000000042.jpg")
    item = {"img_id": "COCO_train2014_000000000042_3", "sents": "left dog", "bbox": [1, 2, 3, 4]}
    [record] = read_source(write_file("refcoco/refcoco_val.json", [item, item]))
    assert record.draft == "left dog"
    assert record.picture == image_path
    assert record.fields["box"] == (1, 2, 3, 4)


def test_refcoco_pickle_is_read_by_split_and_cannot_run_code(write_file, read_source, read_texts):
    image_path = write_file("images/train2014/COCO_train2014_000000000042.jpg")
    write_file("refcoco/instances.json", {"annotations": [{"id": 7, "bbox": [1, 2, 3, 4]}]})
    ref = {"file_name": "COCO_train2014_000000000042_3.jpg", "ann_id": 7}
    refs = [
        ref | {"split": split, "sentences": [{"sent": f"{split} dog"}]} for split in ("train", "val", "testA")
    ]
    path = write_file("refcoco/refs(unc).p", pickle.dumps(refs, protocol=0))
    [record] = read_source(path)
    assert record.draft == "train dog"
    assert record.picture == image_path
    assert record.fields["box"] == (1, 2, 3, 4)
    assert read_texts(path, "valid") == [("val dog",)]
    path.write_bytes(pickle.dumps([input]))
    with pytest.raises(AltransError, match=r"would run builtins\.input"):
        read_source(path)


def test_visual_genome_uses_the_pictures_option(write_file, read_source):
    image_path = write_file("far/away/VG_100K/7.jpg")
    region = {"image_id": 7, "phrase": "a green clock ", "x": 1, "y": 2, "width": 3, "height": 4}
    path = write_file("vg/region_descriptions.json", [{"id": 7, "regions": [region]}])
    [record] = read_source(f"{path},pictures={image_path.parents[1]}")
    assert record.draft == "a green clock"
    assert record.picture == image_path
    assert record.fields["box"] == (1, 2, 3, 4)


@pytest.mark.parametrize(
    "line", ["https://a.example/1.jpg\tA dog, wet.", "A dog , wet .\thttps://a.example/1.jpg"]
)
def test_conceptual_captions_are_clean_text_without_images(write_file, read_source, line):
    [record] = read_source(write_file("cc.tsv", line))
    assert record.draft == "A dog, wet."
    assert record.clean
    assert record.picture is None
    assert record.fields["url"] == "https://a.example/1.jpg"


def test_missing_image_is_reported(write_file, read_source):
    with pytest.raises(AltransError, match=r"annotation 1: the image gone\.jpg is missing"):
        read_source(write_file("captions.json", make_coco_document("gone.jpg", "A dog.")))


def test_annotation_without_a_caption_is_reported(write_file, read_source):
    write_file("1.jpg")
    document = make_coco_document("1.jpg") | {"annotations": [{"image_id": 1}]}
    with pytest.raises(AltransError, match="annotation 1: malformed COCO caption: 'caption' is missing"):
        read_source(write_file("captions.json", document))
