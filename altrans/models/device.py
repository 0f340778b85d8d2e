"""The device, dtype, batch size and thread count to compute with, selected at run time."""

import json
import os

import joblib
import torch

_GPU_BATCH_FACTOR = 16


def select_device() -> str:
    """A GPU if this process can see one. RL workers that reserved no GPU see none."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def select_dtype(device: torch.device | str = "cpu") -> torch.dtype:
    """bf16 where the device supports it in hardware. Emulated bf16 is slower than fp32."""
    if torch.device(device).type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if is_native else torch.float32


def scale_batch_size(cpu_batch_size: int, device: torch.device | str) -> int:
    """The batch size, in tokens or items, for `device`. A CPU-sized batch leaves a GPU waiting on kernel launches."""
    return cpu_batch_size * (_GPU_BATCH_FACTOR if torch.device(device).type == "cuda" else 1)


def configure_threads() -> None:
    """torch ignores a container's CPU quota, and Ray gives a job's driver one thread on any machine."""
    thread_count = torch.get_num_threads()
    if thread_count > joblib.cpu_count() or (thread_count == 1 and _has_ray_job_thread_default()):
        torch.set_num_threads(joblib.cpu_count(only_physical_cores=True))


def _has_ray_job_thread_default() -> bool:
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}"))
    return bool(job) and "OMP_NUM_THREADS" not in job["runtime_env"].get("env_vars", {})


configure_threads()
# cuDNN attention compiles a plan for each new batch shape, and shapes here seldom repeat.
torch.backends.cuda.enable_cudnn_sdp(False)
