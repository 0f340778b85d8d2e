"""Downloading the official archives of the BEA-2019 shared task."""

import tarfile
import tempfile
from pathlib import Path
from typing import IO, NamedTuple

import httpx

from altrans.errors import AltransError, suggest_name
from altrans.files import write_output

_BASE_URL = "https://www.cl.cam.ac.uk/research/nl/bea2019st/data"
_TIMEOUT_S = 60

LICENSE_NOTICE = (
    "It is licensed for non-commercial research and education only. That covers derived works, so a policy "
    "trained on it is non-commercial too. The full license is inside the archive, and by downloading it you "
    "accept the license."
)


class DatasetArchive(NamedTuple):
    title: str
    citation: str
    url: str


_ARCHIVES = {
    "wi": DatasetArchive(
        "Write & Improve with LOCNESS, version 2.1",
        "Bryant et al. 2019; Yannakoudakis et al. 2018",
        f"{_BASE_URL}/wi+locness_v2.1.bea19.tar.gz",
    ),
    "fce": DatasetArchive(
        "The Cambridge Learner Corpus's FCE scripts, version 2.1",
        "Yannakoudakis et al. 2011",
        f"{_BASE_URL}/fce_v2.1.bea19.tar.gz",
    ),
}


def find_archive(name: str) -> DatasetArchive:
    if name not in _ARCHIVES:
        raise AltransError(f"unknown data set '{name}'; {suggest_name(name, _ARCHIVES)}")
    return _ARCHIVES[name]


def download_archive(url: str, output_directory: Path) -> None:
    """Download a tar archive and extract it atomically as `output_directory`."""
    try:
        with (
            tempfile.TemporaryFile() as file,
            write_output(output_directory, is_directory=True) as temporary_path,
        ):
            _download_file(url, file)
            _extract_archive(file, temporary_path)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise AltransError(f"cannot download {url}: {error}; specify a mirror with --url") from None
    except (tarfile.TarError, EOFError) as error:
        raise AltransError(f"cannot extract {url}: {str(error).splitlines()[0].rstrip(':')}") from None
    except OSError as error:
        raise AltransError(f"cannot extract {url} to {output_directory}: {error.strerror or error}") from None


def _download_file(url: str, file: IO[bytes]) -> None:
    with httpx.stream("GET", url, follow_redirects=True, timeout=_TIMEOUT_S) as response:
        if not response.is_success:
            raise httpx.HTTPError(f"HTTP status {response.status_code} {response.reason_phrase}")
        file.writelines(response.iter_bytes())
    file.seek(0)


def _extract_archive(file: IO[bytes], destination: Path) -> None:
    """Strip the archive's top-level directory if it has exactly one."""
    with tarfile.open(fileobj=file) as archive, tempfile.TemporaryDirectory(dir=destination.parent) as parent:
        root = Path(parent, "extracted")
        archive.extractall(root, filter="data")
        entries = list(root.iterdir())
        (entries[0] if len(entries) == 1 and entries[0].is_dir() else root).rename(destination)
