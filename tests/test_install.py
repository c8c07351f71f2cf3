"""What a stranger installs works: a wheel and a git URL, each outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.broker.server import free_ports
from tests.broker.waiting import wait_for

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]

pytestmark = pytest.mark.xdist_group("install")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of today's files, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "streamgen", folder / "streamgen")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Test"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    return folder


def requirement(kind, repository, folder):
    if kind == "git":
        return f"git+{repository.as_uri()}"
    subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, repository], check=True)
    return next(folder.glob("*.whl")).as_uri()


def first_incident(port):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/api/overview", timeout=5) as reply:
            return next(iter(json.load(reply)["incidents"]), None)
    except OSError:
        return None


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_the_main_job_needs_no_extra_and_the_demo_needs_one(kind, repository, tmp_path):
    source = requirement(kind, repository, tmp_path)
    environment = repository.parent / "environment"  # at one path, the kernels compile only once
    install = [*UV, "pip", "install", "--python", environment / "bin" / "python"]
    subprocess.run([*UV, "venv", "--clear", "--python", sys.executable, environment], check=True)
    subprocess.run([*install, f"streamgen @ {source}"], check=True)
    streamgen = environment / "bin" / "streamgen"
    outside = {"cwd": tmp_path, "env": {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}}

    rows = "".join(f"{60 * i},{99 if i == 300 else i * 37 % 11}\n" for i in range(301))
    (tmp_path / "data.csv").write_text(f"t,v\n{rows}")
    output = subprocess.check_output([streamgen, "score", "data.csv", "--time", "t"], **outside)
    assert [json.loads(line)["alert"] for line in output.splitlines()] == [False] * 300 + [True]

    demo = [streamgen, "demo", "--no-browser", "--port", str(port := free_ports(1)[0])]
    refused = subprocess.run(demo, capture_output=True, text=True, timeout=120, **outside)
    assert refused.returncode == 2
    assert "[dashboard]" in refused.stderr

    subprocess.run([*install, f"streamgen[dashboard] @ {source}"], check=True)
    with subprocess.Popen(demo, **outside) as server:
        try:
            wait_for(lambda: first_incident(port), "the demo's first incident")
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/") as page:
                assert b"streamgen" in page.read()
        finally:
            server.terminate()
