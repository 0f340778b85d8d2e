import pytest

from altrans.agents.a3c.placement import can_schedule, choose_learner_gpus
from altrans.agents.rl.config import RLConfig
from altrans.cluster.ray_runtime import check_resources
from altrans.errors import AltransError
from altrans.settings import validate_settings

FOUR_LEARNERS = {"feed": "trajectories", "learners": 4}


@pytest.mark.parametrize(
    ("settings", "free_gpus", "driver_has_gpu", "expected"),
    [
        ({}, 0, False, 0),
        ({}, 1, True, 0),
        ({}, 8, False, 1),
        ({"gpus_per_learner": 0}, 8, False, 0),
        ({"gpus_per_learner": 1}, 0, False, 1),
        (FOUR_LEARNERS, 2, True, 0.5),
        ({**FOUR_LEARNERS, "gpus_per_worker": 0.5}, 2, False, 0.25),
        ({"gpus_per_worker": 0.25}, 1, False, 0.25),
    ],
)
def test_gpu_fraction_of_a_learner(settings, free_gpus, driver_has_gpu, expected):
    assert choose_learner_gpus(RLConfig(**settings), free_gpus, driver_has_gpu) == expected


def test_worker_needs_its_cpu_and_gpu_on_one_node():
    worker = {"CPU": 1, "GPU": 0.5}
    assert not can_schedule([worker], [{"CPU": 8}, {"GPU": 1}])
    assert can_schedule([worker] * 2, [{"CPU": 8}, {"CPU": 4, "GPU": 1}])
    assert not can_schedule([worker] * 3, [{"CPU": 8}, {"CPU": 4, "GPU": 1}])


def test_resources_beyond_one_machine_are_refused(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    check_resources(RLConfig(workers=1, gpus_per_worker=0.5, gpus_per_learner=0.5))
    with pytest.raises(AltransError, match=r"1\.5 GPUs.* this machine has 1"):
        check_resources(RLConfig(workers=1, gpus_per_worker=0.5, gpus_per_learner=1))
    with pytest.raises(AltransError, match=r"rl\.learners.*9999"):
        check_resources(RLConfig(workers=1, feed="trajectories", learners=9999))
    with pytest.raises(AltransError, match="needs feed=trajectories"):
        validate_settings(RLConfig, {"learners": 2})
