"""`make installs`: a wheel and a git URL each run the main job, on old and new dependencies."""

import json
import os
import subprocess
import sys

import pytest

from tests.test_install import ROOT, UV, repository  # noqa: F401


@pytest.mark.parametrize("resolution", ["lowest-direct", "highest"])
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_the_main_job_runs_outside_the_checkout(repository, tmp_path, form, resolution):  # noqa: F811
    source = f"git+{repository.as_uri()}"
    if form == "wheel":
        subprocess.run([*UV, "build", "--wheel", "--out-dir", tmp_path, repository], check=True)
        source = next(tmp_path.glob("*.whl")).as_uri()
    programs = tmp_path / "environment" / "bin"
    subprocess.run([*UV, "venv", "--python", sys.executable, programs.parent], check=True)
    install = [*UV, "pip", "install", "--python", programs / "python"]
    extras = ["--extra", "confluent", "--extra", "dashboard"]
    needs = ["--resolution", resolution, "-r", repository / "pyproject.toml", *extras]
    subprocess.run([*install, *needs], check=True)
    subprocess.run([*install, f"streamgen[confluent,dashboard] @ {source}"], check=True)

    outside = {"cwd": tmp_path, "env": {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}}
    example = [programs / "python", ROOT / "pipelines" / "example_requests.py", "09:00", "12:00"]
    (tmp_path / "requests.jsonl").write_bytes(subprocess.check_output(example, **outside))
    flags = "--key service --time t --window 1m --alerts-only --report report.html"
    score = [programs / "streamgen", "score", "requests.jsonl", *flags.split()]
    alerts = subprocess.check_output(score, **outside).splitlines()
    assert {json.loads(line)["key"] for line in alerts} == {"checkout"}
    assert "checkout" in (tmp_path / "report.html").read_text()
