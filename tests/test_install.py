"""What a stranger installs works: outside the checkout, with the oldest dependencies allowed."""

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
# Every module that needs no extra imports, and SciPy has the distributions that posteriors return.
LIBRARY = """
import importlib.metadata, importlib.util, pkgutil, re
import streamgen
from streamgen import bayes
from streamgen.core.errors import ConfigError

floors = dict(re.findall(r"(numpy|scipy)>=([0-9.]+)", str(importlib.metadata.requires("river"))))
assert floors == {name: importlib.metadata.version(name) for name in ("numpy", "scipy")}, floors
for module in pkgutil.walk_packages(streamgen.__path__, "streamgen."):
    try:
        module.name.endswith("__main__") or importlib.import_module(module.name)
    except ConfigError as error:
        assert "extra" in str(error)
    except ModuleNotFoundError as error:  # an extra may be missing, but no part of what is here
        assert not importlib.util.find_spec(error.name.partition(".")[0]), error
coin = bayes.BetaBernoulli()
coin.update_many([True, True, False])
assert abs(coin.posterior.mean() - 0.6) < 1e-12
"""


@pytest.fixture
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


def first_incident(port):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/api/overview", timeout=5) as reply:
            return next(iter(json.load(reply)["incidents"]), None)
    except OSError:
        return None


def test_the_main_job_needs_no_extra_and_the_demo_needs_one(repository, tmp_path):
    source = f"git+{repository.as_uri()}"  # which builds a wheel, and installs that
    environment = tmp_path / "environment"
    install = [*UV, "pip", "install", "--python", environment / "bin" / "python"]
    subprocess.run([*UV, "venv", "--python", sys.executable, environment], check=True)
    floors = [*install, "--resolution", "lowest-direct", "-r", repository / "pyproject.toml"]
    subprocess.run(floors, check=True)
    subprocess.run([*install, f"streamgen @ {source}"], check=True)
    streamgen = environment / "bin" / "streamgen"
    outside = {"cwd": tmp_path, "env": {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}}
    outside["env"]["STREAMGEN_CACHE_DIR"] = str(tmp_path / "kernels")
    subprocess.run([environment / "bin" / "python", "-c", LIBRARY], check=True, **outside)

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
