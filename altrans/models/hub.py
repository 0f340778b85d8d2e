"""Model files from the Hugging Face hub, at a fixed commit. Every loader gets its files here. Imports no torch."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from altrans.errors import AltransError

PINNED_REVISIONS = {
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "FacebookAI/roberta-large": "722cf37b1afa9454edce342e7895e588b6ff1d59",
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
    "distilbert/distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "distilbert/distilroberta-base": "fb53ab8802853c8e4fbdbcd0529f21fc6f459b2b",
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google-bert/bert-base-cased": "cd5ef92a9fb2f889e972770a36d4ed042daf221e",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "openai-community/gpt2": "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/vit_base_patch32_clip_224.openai": "a6f597a30f7b82c51704746581f9a4e41421e878",
}
"""The commit of every model that a default, a recipe or the manual names."""

_MAX_CAUSE_LENGTH = 400


class FileGroup(NamedTuple):
    """Glob patterns for one component of a model. A file must match at least one of `required`."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    fallback: "FileGroup | None" = None
    """Fetched instead if the repository has no required file."""


CONFIG = FileGroup(("config.json",))
WEIGHTS = FileGroup(
    ("model.safetensors", "model-*.safetensors"),
    ("model.safetensors.index.json", "generation_config.json"),
    fallback=FileGroup(("pytorch_model*.bin",), ("pytorch_model.bin.index.json",)),
)
TOKENIZER = FileGroup(
    ("tokenizer.json", "vocab.json", "vocab.txt", "*.model"),
    (
        "tokenizer_config.json",
        "special_tokens_map.json",
        "added_tokens.json",
        "merges.txt",
        "normalizer.json",
    ),
)
PROCESSOR = FileGroup(("*processor_config.json",))


@contextmanager
def translate_load_errors(name: str) -> Iterator[None]:
    """Raise a one-line `AltransError` for a model that cannot be found, downloaded or read."""
    try:
        yield
    except (AltransError, ModuleNotFoundError):
        raise
    except Exception as error:  # The HTTP client, Xet, safetensors and torch share no narrower base class.
        cause = " ".join(str(error).split())[:_MAX_CAUSE_LENGTH] or type(error).__name__
        raise AltransError(f"cannot load the model '{name}': {cause}") from error


def resolve_revision(name: str, revision: str | None = None) -> str | None:
    """The commit hash of `revision`, or else of the pinned revision, or else of `main`. None for a directory."""
    if Path(name).is_dir():
        return None
    if name in PINNED_REVISIONS and revision in (None, PINNED_REVISIONS[name]):
        return PINNED_REVISIONS[name]
    with translate_load_errors(name):
        return _resolve_commit(name, revision)


@cache
def _resolve_commit(name: str, revision: str | None) -> str:
    """Cached, so that all files and cache keys of a process come from one commit."""
    import huggingface_hub
    from huggingface_hub.errors import HFValidationError, RevisionResolutionError

    try:
        return huggingface_hub.resolve_revision(name, revision=revision).resolved
    except HFValidationError:
        raise ValueError("it is neither a directory nor a valid Hugging Face model name") from None
    except RevisionResolutionError:
        # The hub is unreachable. A model that was downloaded by commit hash has no cached `main` reference.
        repository = Path(huggingface_hub.constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
        commits = [snapshot.name for snapshot in repository.glob("snapshots/*")]
        if revision is None and len(commits) == 1:
            return commits[0]
        raise


def fetch_model(name: str, *groups: FileGroup, revision: str | None = None) -> Path:
    """The directory that holds `groups` of a model. With a known commit, cached files need no network request."""
    if (commit := resolve_revision(name, revision)) is None:
        return Path(name)
    with translate_load_errors(name):
        directories = [_fetch_group(name, commit, group) for group in groups]
    return directories[0]


def _fetch_group(name: str, commit: str, group: FileGroup) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    download = partial(
        snapshot_download, name, revision=commit, allow_patterns=[*group.required, *group.optional]
    )
    with suppress(LocalEntryNotFoundError):
        if _has_required_file(directory := Path(download(local_files_only=True)), group):
            return directory
    try:
        directory = Path(download())
    except Exception as error:
        raise OSError(f"its download failed; check the connection and try again ({error})") from error
    # Without this check, transformers would build a tokenizer with an empty vocabulary.
    if _has_required_file(directory, group):
        return directory
    if group.fallback:
        return _fetch_group(name, commit, group.fallback)
    raise OSError(f"revision {commit} has no {' or '.join(group.required)}, or its download is incomplete")


def _has_required_file(directory: Path, group: FileGroup) -> bool:
    return any(path.exists() for pattern in group.required for path in directory.glob(pattern))
