import io

from altrans.agents.phase import TrainingProgress
from altrans.cluster.reporting.progress import show_progress
from altrans.console import create_console


def test_remaining_time_is_not_estimated_before_first_update():
    log = io.StringIO()
    with show_progress(create_console(log), "RL") as show:
        show(TrainingProgress(sentences=16, seconds=10), {})
        show(TrainingProgress(sentences=64, seconds=20, progress=0.25), {})
    assert log.getvalue() == "RL: 25%, 0:01:00 left, 3 sentences/s\n"
