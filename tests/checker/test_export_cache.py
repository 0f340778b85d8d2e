import shutil

import pytest

import altrans
from altrans.checker.export_cache import get_cached_export
from altrans.errors import AltransError
from altrans.models.manifest import MODEL_FILE, WEIGHTS_FILE

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ALTRANS_CACHE", str(tmp_path / "cache"))


def test_model_is_built_once_and_again_after_damage(trained_policy, caplog):
    model_path = get_cached_export(trained_policy) / MODEL_FILE
    assert altrans.load(trained_policy).correct(["He go home."])[0].text == "He goes home."
    assert caplog.text.count("building") == 1
    content = model_path.read_bytes()
    middle = len(content) // 2
    model_path.write_bytes(content[:middle] + bytes(4096) + content[middle + 4096 :])
    assert altrans.load(trained_policy).correct(["He go home."])[0].text == "He goes home."
    assert caplog.text.count("building") == 2


def test_build_error_reaches_the_caller(trained_policy, tmp_path):
    policy = shutil.copytree(trained_policy, tmp_path / "policy")
    (policy / WEIGHTS_FILE).write_text("damaged")
    with pytest.raises(AltransError, match=f"cannot build the model of .*{WEIGHTS_FILE}"):
        altrans.load(policy)
