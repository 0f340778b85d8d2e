"""The serving image's requirements are sufficient: an export works with no other package importable."""

import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import docx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[3]
REQUIREMENTS = (ROOT / "cluster" / "serving" / "requirements.txt").read_text().splitlines()[1:]

PROGRAM = """
import sys, threading, time, urllib.request
sys.modules.update(dict.fromkeys(set(sys.argv[2:]) - set(sys.modules)))
from pathlib import Path
from PIL import Image
from altrans.checker.server.config import ServerConfig
from altrans.cli import app
from altrans.commands.serve import build_app, create_http_server
from altrans.media.pictures import read_picture

app(["correct", "a.txt", "a.md", "a.docx", "--format", "diff", "--policy", sys.argv[1]], standalone_mode=False)
Image.new("RGB", (64, 64)).save("a.png")
read_picture("a.png")
server = create_http_server(build_app(ServerConfig(), Path(sys.argv[1]), Path.cwd()), port=0)
threading.Thread(target=server.run, daemon=True).start()
for _ in range(600):
    time.sleep(0.1 * (not server.started))
address = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
for path, form in ("/", None), ("/docs", None), ("/metrics", None), ("/v2/check", b"language=en&text=They was happy."):
    response = client.open(address + path, form).read()
print(response.decode())
"""


def collect_distributions(requirements, names):
    """Add the transitive dependencies of `requirements` to `names`, and return it."""
    for requirement in map(Requirement, requirements):
        name = canonicalize_name(requirement.name)
        if name not in names and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
            names.add(name)
            collect_distributions(metadata.requires(name) or (), names)
    return names


def test_requirements_are_a_subset_of_the_project_dependencies():
    """A requirement may add an upper bound that another package sets in a full install."""
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert [line for line in REQUIREMENTS if not {line, line.partition(",<")[0]} & set(dependencies)] == []


@pytest.mark.slow
def test_requirements_suffice_to_correct_and_serve(miniature_export, tmp_path):
    distributions = collect_distributions(REQUIREMENTS, {"altrans"})
    blocked_modules = [
        module
        for module, owners in metadata.packages_distributions().items()
        if not distributions & set(map(canonicalize_name, owners)) and module not in sys.stdlib_module_names
    ]
    assert {"ray", "torch", "transformers", "language_tool_python"} <= set(blocked_modules)
    (tmp_path / "a.txt").write_text("I recieve a letter.")
    (tmp_path / "a.md").write_text("# Home\n\nHe go home.\n")
    document = docx.Document()
    document.add_paragraph("She has cat.")
    document.save(tmp_path / "a.docx")
    program = f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{PROGRAM}"
    command = [sys.executable, "-c", program, miniature_export, *blocked_modules]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    for expected in ("{+receive+}", "{+goes+}", "a.docx", '"value":"were"'):
        assert expected in result.stdout


def test_missing_dependency_is_a_one_line_error():
    program = "import sys; sys.modules['omegaconf'] = None; from altrans.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", program, "train"], capture_output=True, text=True)
    [line] = result.stderr.splitlines()
    assert result.returncode == 2
    assert "omegaconf is not installed" in line
