from itertools import product

import pytest
import yaml
from typer.testing import CliRunner

from altrans.cli import app


@pytest.fixture(scope="session")
def pairs_file(tmp_path_factory):
    """Sentence pairs whose correction deletes every "very"."""
    words = product(
        ["He", "She", "It", "The dog", "My friend"],
        ["is", "was"],
        ["very", "very very"],
        ["good.", "small.", "happy.", "old."],
    )
    rows = [f"{draft}\t{draft.replace('very ', '')}\n" for draft in map(" ".join, words)]
    path = tmp_path_factory.mktemp("pairs") / "pairs.tsv"
    path.write_text("draft\tcorrection\n" + "".join(rows))
    return path


@pytest.fixture(scope="session")
def recipe(encoder, pairs_file):
    """The config file of a supervised run that takes a few seconds."""
    config = {
        "network": {"encoder": encoder, "adapter_size": 16, "head_size": 32},
        "data": [str(pairs_file)],
        "held_out": {"share": 0.2},
        "warm_start": {"epochs": 10, "learning_rate": 0.005, "batch_pieces": 128},
        "rl": {"epochs": 0},
    }
    path = pairs_file.with_name("recipe.yaml")
    path.write_text(yaml.safe_dump(config))
    return path


@pytest.fixture(scope="session")
def run_cli():
    """Run `altrans` in this process, and return its stdout. Errors propagate."""
    return lambda *arguments: (
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
    )
