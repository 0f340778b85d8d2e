import os
import shutil
import subprocess
import sys
import zipfile
from importlib.resources import files
from pathlib import Path

import pytest

from altrans.cluster.config import load_config
from altrans.cluster.sweep.config import load_sweep

ROOT = Path(__file__).parents[1]
LINKED = ("agents", "cluster", "configs", "envs", "rewards")
BIN = Path(sys.executable).parent


def copy_checkout(directory):
    for name in ("altrans", *LINKED):
        shutil.copytree(
            ROOT / name, directory / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, directory)
    return directory


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    checkout = copy_checkout(tmp_path_factory.mktemp("checkout"))
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=checkout, check=True, capture_output=True)
    [wheel] = (checkout / "dist").iterdir()
    return wheel


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_package(wheel):
    checkout = wheel.parents[1]
    expected = {
        str(Path("altrans") / path.relative_to(checkout)).replace("altrans/altrans/", "altrans/")
        for name in ("altrans", *LINKED)
        for path in (checkout / name).rglob("*")
        if path.is_file()
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("altrans/")} == expected


@pytest.mark.slow
def test_the_installed_wheel_trains_exports_and_corrects_away_from_the_checkout(wheel, encoder, tmp_path):
    """Its dependencies are those of the tests' own environment."""
    site = tmp_path / "site"
    environment = os.environ | {"PYTHONPATH": str(site), "ALTRANS_CACHE": str(tmp_path / "cache")}

    def run_command(*command, text=None):
        result = subprocess.run(
            command, input=text, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    run_command(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    assert run_command(
        sys.executable, "-c", "import altrans.cluster as package; print(package.__file__)"
    ).startswith(str(site))
    rows = "".join(
        f"{name} go home.\t{name} goes home.\n" for name in ("He", "She", "It", "Ann", "Tom", "Dad")
    )
    (tmp_path / "pairs.tsv").write_text(f"draft\tcorrection\n{rows}")
    command = site / "bin" / "altrans"
    recipe = (
        f"network.encoder={encoder}",
        "warm_start.epochs=150",
        "warm_start.learning_rate=0.005",
        "rl.epochs=0",
    )
    run_command(command, "train", *recipe, "--data", "pairs.tsv", "--out", "run")
    run_command(command, "export", "run", "--out", "policy")
    assert run_command(command, "correct", "--policy", "policy", text="He go home.") == "He goes home."


def test_the_import_contracts_detect_a_violation(tmp_path):
    checkout = copy_checkout(tmp_path)
    (checkout / "rewards" / "planted.py").write_text("import altrans.agents.policy\n")
    result = subprocess.run(
        [BIN / "lint-imports", "--no-cache"], cwd=checkout, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "altrans.rewards.planted -> altrans.agents.policy" in result.stdout


@pytest.mark.parametrize(
    "recipe", sorted(f.name for f in files("altrans.configs").iterdir() if f.name.endswith(".yaml"))
)
def test_each_recipe_loads_by_name_and_changes_something(recipe):
    name = recipe.removesuffix(".yaml")
    if name.startswith("sweep_"):
        assert len(load_sweep(name, [], {}).build_trials()) > 1
    else:
        assert load_config(name) != load_config()
