import json

import joblib
import pytest
import torch

from altrans.models.device import configure_threads, scale_batch_size


@pytest.mark.parametrize(
    ("initial_count", "job_variables", "expected_count"),
    [(64, None, 4), (2, None, 2), (1, None, 1), (1, {}, 4), (2, {}, 2), (1, {"OMP_NUM_THREADS": "1"}, 1)],
)
def test_thread_count_respects_the_cpu_quota_and_explicit_settings(
    monkeypatch, initial_count, job_variables, expected_count
):
    counts = [initial_count]
    monkeypatch.setattr(joblib, "cpu_count", lambda **_: 4)
    monkeypatch.setattr(torch, "get_num_threads", lambda: counts[-1])
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    if job_variables is not None:
        job_config = {"runtime_env": {"env_vars": job_variables}}
        monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps(job_config))
    configure_threads()
    assert counts[-1] == expected_count


def test_batch_size_grows_only_on_a_gpu():
    assert scale_batch_size(512, "cpu") == 512
    assert scale_batch_size(512, "cuda") == scale_batch_size(512, torch.device("cuda:1")) == 8192
