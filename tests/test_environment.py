import os
import subprocess
import sys

import pytest

from altrans.environment import override_environment


def run_python(program, **variables):
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=inherited | variables, capture_output=True, text=True, check=True)


def test_override_restores_only_the_overridden_variables(monkeypatch):
    monkeypatch.setenv("EXISTING", "old")
    monkeypatch.setenv("UNRELATED", "old")
    with override_environment(EXISTING="new", ABSENT_BEFORE="new"):
        assert os.environ["EXISTING"] == os.environ["ABSENT_BEFORE"] == "new"
        os.environ["UNRELATED"] = "new"
    assert os.environ["EXISTING"] == "old"
    assert os.environ["UNRELATED"] == "new"
    assert "ABSENT_BEFORE" not in os.environ


@pytest.mark.parametrize(
    "imports", ["altrans, huggingface_hub.constants", "huggingface_hub.constants, altrans"]
)
def test_hub_timeouts_are_capped_and_telemetry_disabled_in_either_import_order(imports):
    program = (
        f"import {imports}; c = huggingface_hub.constants; "
        "print(c.HF_HUB_ETAG_TIMEOUT, c.HF_HUB_DOWNLOAD_TIMEOUT, c.HF_HUB_DISABLE_TELEMETRY)"
    )
    result = run_python(
        program, HF_HUB_ETAG_TIMEOUT="1500000000", HF_HUB_DOWNLOAD_TIMEOUT="300", HF_HUB_DISABLE_TELEMETRY=""
    )
    assert result.stdout == "2000000 300 True\n"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="torch uses GNU OpenMP only on Linux")
@pytest.mark.parametrize(("variables", "spin_count"), [({}, 3000), ({"OMP_WAIT_POLICY": "passive"}, 0)])
def test_openmp_spin_count_is_reduced_unless_the_wait_policy_is_set(variables, spin_count):
    result = run_python("import altrans, torch", OMP_DISPLAY_ENV="verbose", **variables)
    assert f"GOMP_SPINCOUNT = '{spin_count}'" in result.stderr
