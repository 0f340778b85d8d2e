import pytest

from altrans.data.sources import Columns, Source, parse_source
from altrans.errors import AltransError


def test_options_follow_the_path():
    source = parse_source("a.csv,weight=2,kind=clean,draft=First go,terms=commercial")
    columns = Columns(draft="First go")
    assert source == Source(path="a.csv", weight=2, kind="clean", columns=columns, terms="commercial")
    assert Source.model_validate(source.model_dump()) == source


def test_existing_path_can_contain_option_syntax(write_file):
    path = write_file("essays,year=2.txt", "Hello.")
    assert parse_source(f"{path},weight=3") == Source(path=str(path), weight=3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.csv,weight=-1", "weight: Input should be greater than 0"),
        ("a.csv,corection=b", "did you mean 'correction'"),
        ("a.csv,kind=dirty", "kind: Input should be"),
    ],
)
def test_invalid_option_is_reported(text, message):
    with pytest.raises(AltransError, match=message):
        parse_source(text)
