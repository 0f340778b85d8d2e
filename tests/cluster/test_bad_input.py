"""Bad input gives a one-line error before Ray or torch is imported, and creates no files."""

import subprocess
import sys

import pytest

from altrans.cluster.config import load_config
from altrans.errors import AltransError

PROGRAM = """
import sys
from altrans.cli import main
try:
    main()
finally:
    assert not {"ray", "torch"} & set(sys.modules)
"""
FILES = {
    "broken.m2": "S He go .\nA 1 2|||R:VERB\n",
    "empty.tsv": "draft\tcorrection\n",
    "images.jsonl": '{"draft": "A dog.", "correction": "A dog.", "picture": "gone.jpg"}\n',
    "essays/one.txt": "He go home. It is late.",
    "used/notes.txt": "mine",
    "project/config.yaml": "seed: 1  # A user's config, not a run's.",
    "bad.yaml": "rl: [1",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("rl.wrokers=1", "rl: unknown key 'wrokers'; did you mean 'workers'?"),
        ("rewards.grammar.weight=-1", "rewards.grammar.weight: Input should be greater than or equal to 0"),
        ("rl.workers=4096", "rl.workers is 4096, but this machine can schedule"),
        ("--data broken.m2", "broken.m2:2"),
        ("--data empty.tsv", "empty"),
        ("--data images.jsonl", "gone.jpg"),
        ("--data essays --from none", "uncorrected text cannot start a policy"),
        ("--from nowhere", "no policy at 'nowhere'"),
        ("--out used", "used already exists"),
        ("--out used --resume", "used is not a run"),
        ("--out project --resume", "its config.yaml was not written by one"),
        ("bad.yaml", "cannot read the config bad.yaml"),
        ("essays/one.txt", "essays/one.txt: expected keys and values"),
    ],
)
def test_bad_input_is_one_line(tmp_path, arguments, cause):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    command = [sys.executable, "-c", PROGRAM, "train", *arguments.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    [line] = result.stderr.splitlines()
    assert line.startswith("altrans: error: ")
    assert cause in line
    assert result.returncode == 2
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("rewards.gramar.weight=2", "did you mean 'grammar'"),
        ("rewards.grammar.judges.langaugetool.weight=1", "did you mean 'languagetool'"),
        ("rewards.visual.judges.match.wieght=1", "did you mean 'weight'"),
        ("rewards.visual.weight=.nan", "finite"),
        ("rl.credit=sentence", "needs estimator=sampled"),
        ("warm_start.loss.likelihood=0", "cannot all be 0"),
        ("rl.epochs", "expected key=value"),
    ],
)
def test_invalid_setting_is_named(override, cause):
    with pytest.raises(AltransError, match=cause):
        load_config(overrides=[override])


def test_override_keeps_sibling_defaults_and_config_round_trips(tmp_path):
    config = load_config("starter", ["rewards.grammar.judges.languagetool.weight=0.5", "convex.loss.n=3"])
    assert list(config.rewards.root["grammar"].judges) == ["reference", "masked_lm", "languagetool"]
    assert config.convex.loss.exponential == 1
    assert config.convex.loss.likelihood == 0
    (tmp_path / "config.yaml").write_text(config.to_yaml())
    assert load_config(tmp_path / "config.yaml") == config
