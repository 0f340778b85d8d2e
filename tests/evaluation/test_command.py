import json
import sys
from types import SimpleNamespace

import pytest
import typer
from typer.testing import CliRunner

from altrans.commands.evaluate import evaluate_corpus
from altrans.errors import AltransError


class FakeChecker:
    parameter_count = 2_500_000

    def correct(self, texts, pictures=None):
        return [SimpleNamespace(text=text.replace(" go ", " goes ")) for text in texts]

    def predict_error_probabilities(self, texts, images):
        errors = ("go", "don’t", "has", "much")
        return [
            [(text.find(word), text.find(word) + 1, 0.3) for word in errors if word in text] for text in texts
        ]

    def count_flops(self, text):
        return 3_000_000_000


@pytest.fixture
def loaded_policies(monkeypatch):
    """The policies that the command loads."""
    policies = []
    api = SimpleNamespace(load=lambda policy: policies.append(policy) or FakeChecker())
    monkeypatch.setitem(sys.modules, "altrans.api", api)
    return policies


def run_command(*arguments):
    app = typer.Typer()
    app.command()(evaluate_corpus)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_json_reports_the_metrics_of_the_default_policy(tiny_corpus, loaded_policies, spacy_model):
    [result] = json.loads(run_command(tiny_corpus, "--json"))["systems"]
    assert loaded_policies == ["shipped"]
    assert result["errant"]["precision"] == 1
    assert result["errant"]["recall"] == 1 / 3
    assert result["detection"]["recall"] == 1 / 4
    assert result["detection"]["auc"] == 1
    assert result["cost"]["parameters"] == 2_500_000
    assert result["cost"]["flops_per_sentence"] == 3e9


def test_tables_compare_the_first_system_with_the_others(tiny_corpus, tmp_path, loaded_policies, spacy_model):
    (tmp_path / "[b].txt").write_text(
        "He go to school and don't like e-mail.\nIt's fine.\nShe has a cat.\n\n"
    )
    output = run_command(
        tiny_corpus, "--policy", "a", "--policy", "shipped", "--baseline", tmp_path / "[b].txt"
    )
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert loaded_policies == ["a", "shipped"]
    assert {"a 100.0 33.3 71.4 25.0 0.0", "shipped +0.0 (+0.0 to +0.0)"} <= set(lines)
    assert "P / R / F0.5 by level a shipped [b].txt" in lines


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "nothing to evaluate"),
        (["--baseline", "languagetol"], "did you mean 'languagetool'"),
        (["--baseline", "short.txt"], "has 2 lines, but the data has 4 sentences"),
    ],
)
def test_invalid_systems_are_named_in_the_error(tiny_corpus, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short.txt").write_text("One.\nTwo.\n")
    with pytest.raises(AltransError, match=message):
        run_command(tiny_corpus, "--policy", "none", *options)
