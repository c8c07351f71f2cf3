"""Every example in the manual runs, and its links and limits are true."""

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from streamgen.anomaly import Importance
from streamgen.cli import app
from streamgen.core import limits
from streamgen.pipeline.config.settings import build_config, parse_config
from tests.pipeline.driver import Driver

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# A command, and what the page shows of its output.
TYPED = re.compile(r"^\$ (.*)\n((?:[^$\n].*\n)*)", re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_examples_run(page, tmp_path):
    """`sh` blocks need a broker or never end; test_tutorial.py and others cover them."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment, names = os.environ | {"PATH": path}, {}
    (tmp_path / "pipelines").symlink_to(ROOT / "pipelines")
    with contextlib.chdir(tmp_path):
        for language, code in BLOCK.findall(page.read_text()):
            assert language in ("python", "console", "yaml", "json", "sh", "text")
            if language == "python":
                exec(compile(code, page.name, "exec"), names)
            elif language == "console":
                for command, shown in TYPED.findall(code):
                    shell = ["bash", "-eo", "pipefail", "-c", command]
                    assert shown in subprocess.check_output(shell, env=environment, text=True)
            elif language == "yaml":
                parse_config(code)
            elif language == "json":
                json.loads(code)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_example_result_has_the_fields_of_a_real_one():
    section = (ROOT / "docs" / "results.md").read_text().partition("## Results")[2]
    example = json.loads(BLOCK.search(section)[2])
    driver = Driver(build_config({}))
    results = [driver.score({"v": i % 7 if i < 300 else 99}, {}) for i in range(301)]
    assert list(example) == list(results[-1])
    assert list(example["explanation"][0]) == list(results[-1]["explanation"][0])


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.startswith("MAX_")])
def test_each_limit_is_in_the_table(name):
    value = getattr(limits, name)
    spelled = f"{value >> 20} MiB" if name.endswith("BYTES") else f"{value:,}".replace("+", "")
    assert spelled in (ROOT / "docs" / "limits.md").read_text()


def test_the_table_of_weights_is_the_shipped_one():
    page = (Path(__file__).parents[1] / "docs" / "method.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| .* \| (\S+\.\d+) \|$", page, re.MULTILINE)
    assert {name: float(text.replace("\u2212", "-")) for name, text in rows} == Importance().weights


def test_each_flag_that_the_manual_names_exists():
    commands, flags = [typer.main.get_command(app)], {"--help"}
    while commands:
        commands += getattr(command := commands.pop(), "commands", {}).values()
        flags |= {flag for parameter in command.params for flag in parameter.opts}
    ours = re.compile(r"(?:`|^(?:\$ )?streamgen [^#|\n]*? )(--[a-z-]+)", re.MULTILINE)
    named = {flag for page in PAGES for flag in ours.findall(page.read_text())}
    assert named - flags == {"--build-arg"}  # Docker's
