from PIL import Image


def test_starter_corpus_holds_out_part_of_each_source(load_sources):
    corpus = load_sources("starter")
    corrected, clean, captions = (source.records for source in corpus.sources)
    assert all(source.license == "commercial" for source in corpus.sources)
    assert all("model-written" in source.name for source in corpus.sources)
    assert sum(record.draft not in record.corrections for record in corrected) > 150
    assert not any("{" in record.draft + record.corrections[0] for record in corrected)
    assert sum(record.clean for record in clean) > 450
    assert len({record.picture for record in captions}) > 270
    assert len({(record.clean, record.picture is None) for record in corpus.held_out}) == 3


def test_captions_match_the_rendered_colors(read_source):
    records = [r for r in read_source("starter") if "red" in r.draft.split() and "on a black" in r.draft]
    assert records
    for record in records:
        with Image.open(record.picture) as image:
            colors = [color for _, color in sorted(image.getcolors(), reverse=True)]
            assert image.size == (224, 224)
            assert colors[:2] == [(0, 0, 0), (220, 30, 30)]


def test_deleted_image_is_rendered_again_identically(read_source):
    image_path = read_source("starter")[-1].picture
    content = image_path.read_bytes()
    image_path.unlink()
    assert read_source("starter")[-1].picture.read_bytes() == content
