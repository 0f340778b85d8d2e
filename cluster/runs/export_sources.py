"""The sources that `altrans export` accepts, and the held-out data that comes with them."""

from pathlib import Path
from typing import TYPE_CHECKING

from altrans.cluster.config import load_config
from altrans.cluster.runs.results import Results
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.train.run_data import reload_run_corpus, restore_held_out_records
from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.models.manifest import Manifest, find_policy
from altrans.storage import fetch_local_copy

if TYPE_CHECKING:
    from altrans.agents.policy import Policy


def load_export_source(name: str) -> "Path | Policy":
    """The policy directory of a run, sweep or policy, or the fp32 policy in a checkpoint file."""
    return load_checkpoint_policy(name) if name.endswith(".pt") else find_policy(name)


def load_checkpoint_policy(location: str | Path) -> "Policy":
    if not (path := fetch_local_copy(location)).is_file():
        raise AltransError(f"no checkpoint at '{location}'")
    import torch

    from altrans.agents.policy import Policy
    from altrans.cluster.runs.checkpoints import read_checkpoint

    state = read_checkpoint(path)
    manifest = Manifest.model_validate_json(state.manifest)
    # Within a phase, the weights may have changed since the held-out metrics were measured.
    policy = Policy(manifest.replace_fields(held_out={}) if state.position else manifest, dtype=torch.float32)
    policy.set_weights(state.weights)
    return policy


def load_held_out_records(name: str, with_images: bool) -> list[Record]:
    """The held-out sample of the run that trained the policy. Only `with_images` needs the original data."""
    path = fetch_local_copy(name).resolve() if name != "shipped" else find_policy(name)
    root = path.parent.parent if path.is_file() else path.parent if path.name == "policy" else path
    runs = map(RunDirectory, (root, *sorted(root.glob("trials/*/"))))
    if not (run := next((run for run in runs if run.results.is_file()), None)):
        raise AltransError(f"--min-precision needs held-out data, and '{name}' comes with none: give --valid")
    results = Results.read_json(run.results)
    if not with_images:
        return results.records
    return restore_held_out_records(reload_run_corpus(load_config(run.config), results), results)
