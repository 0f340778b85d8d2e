import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from tiny_models import SENTENCE_PAIRS
from typer.testing import CliRunner

import altrans
from altrans.agents.export.exporter import export_policy
from altrans.agents.policy import Policy
from altrans.cli import app
from altrans.data.licenses import ProvenanceEntry
from altrans.errors import AltransError
from altrans.models.manifest import Manifest

pytestmark = pytest.mark.slow

DRAFTS, CORRECTIONS = map(list, zip(*SENTENCE_PAIRS, strict=True))


def test_export_corrects_like_the_policy_without_ray_or_torch(trained_export):
    program = (
        "import altrans, json, sys\n"
        f"results = altrans.load({str(trained_export)!r}).correct({DRAFTS!r})\n"
        "print(json.dumps([[r.text for r in results], list({'ray', 'torch', 'spacy'} & set(sys.modules))]))"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", program])) == [CORRECTIONS, []]


def test_result_does_not_depend_on_the_batch(trained_export):
    [alone] = altrans.load(trained_export).predict_error_probabilities(["The boy go to school."])
    together = altrans.load(trained_export).predict_error_probabilities(
        ["The boy go to school.", *DRAFTS, "Zq " * 40]
    )
    assert np.array(alone) == pytest.approx(np.array(together[0]), abs=1e-5)


def test_export_that_differs_from_the_policy_is_not_written(trained_policy, tmp_path, monkeypatch):
    predict = Policy._predict_batch
    monkeypatch.setattr(
        Policy,
        "_predict_batch",
        lambda *arguments: predict(*arguments)._replace(error=predict(*arguments).error + 0.01),
    )
    with pytest.raises(AltransError, match=r"fp32 export's probabilities differ from the policy's by 0\.005"):
        export_policy(trained_policy, tmp_path / "out", "fp32")
    assert list(tmp_path.iterdir()) == []


def test_commercial_export_names_the_restricted_sources(trained_policy, tmp_path):
    directory = shutil.copytree(trained_policy, tmp_path / "policy")
    licenses = {"essays": "non-commercial", "mine": "unknown", "books": "commercial"}
    provenance = tuple(
        ProvenanceEntry(role="data", name=name, license=value) for name, value in licenses.items()
    )
    Manifest.from_directory(directory).replace_fields(provenance=provenance).write_to_directory(directory)
    result = CliRunner().invoke(
        app, ["export", str(directory), "--out", str(tmp_path / "out"), "--commercial"]
    )
    assert str(result.exception).endswith("learned from: essays (non-commercial), mine (unknown)")


def test_export_never_overwrites(trained_policy, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "already exists" in str(
        CliRunner().invoke(app, ["export", str(trained_policy), "--out", str(tmp_path)]).exception
    )
