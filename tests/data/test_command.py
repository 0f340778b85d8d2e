import functools
import http.server
import tarfile
import threading

import pytest
from typer.testing import CliRunner

from altrans.commands.data import app
from altrans.errors import AltransError


def run_command(*arguments, stdin=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)


@pytest.fixture
def mirror_url(write_file):
    """A loopback server with a valid archive, an archive with a path traversal, and a JSON file."""
    essay_path = write_file("served/essay.json", {"text": "He go.", "edits": [[0, [[3, 5, "goes"]]]]})
    for name, member_name in (("fce", "fce/json/fce.train.json"), ("traversal", "../../../stray.json")):
        with tarfile.open(essay_path.with_name(f"{name}.tar.gz"), "w:gz") as archive:
            archive.add(essay_path, member_name)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=essay_path.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_check_prints_counts_exclusions_overlap_and_coverage(write_file, tmp_path):
    shared = "ann,We all wrote this very same sentence.,We all wrote this very same sentence.\n"
    rows = "ann,He go [bold] home.,He goes [bold] home.\nbo,I saw a thing.,I saw a giraffe.\n"
    train_path = write_file("set/train.csv", f"writer,draft,correction\n{rows}{shared}")
    write_file("set/dev.csv", f"writer,draft,correction\n{shared}")
    output = run_command("check", tmp_path / "set", "--valid", tmp_path / "set").output
    assert "sentences: 2, corrected: 2, groups: 2" in output
    assert "He go [bold] home." in output
    assert "set: dev.csv (validation split)" in output
    assert "held-out draft or image: 1" in output
    assert "writer or essay is trained on: 1" in output
    assert "1 of 2 word changes" in output
    assert f"thing -> giraffe  {train_path}:3" in output


def test_fetch_shows_the_license_and_extracts_the_corpus(mirror_url, tmp_path, read_texts):
    options = ["--url", f"{mirror_url}/fce.tar.gz", "--out", tmp_path / "out"]
    assert "non-commercial" in run_command("fetch", "fce", *options, stdin="y\n").output
    assert (tmp_path / "out" / "json" / "fce.train.json").is_file()
    assert read_texts(tmp_path / "out") == [("He go.", "He goes.")]


def test_fetch_aborts_if_the_license_is_declined(mirror_url, tmp_path):
    options = ["--url", f"{mirror_url}/fce.tar.gz", "--out", tmp_path / "out"]
    assert run_command("fetch", "fce", *options, stdin="n\n").exit_code == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.tar.gz", "HTTP status 404"), ("essay.json", "cannot extract"), ("traversal.tar.gz", "outside")],
)
def test_failed_fetch_leaves_no_files(mirror_url, tmp_path, name, message):
    with pytest.raises(AltransError, match=message):
        run_command("fetch", "wi", "--yes", "--url", f"{mirror_url}/{name}", "--out", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["served"]


def test_fetch_does_not_overwrite_a_directory(mirror_url, tmp_path):
    with pytest.raises(AltransError, match="already exists"):
        run_command(
            "fetch", "fce", "--yes", "--url", f"{mirror_url}/fce.tar.gz", "--out", tmp_path / "served"
        )
