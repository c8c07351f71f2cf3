from importlib.metadata import version

from typer.testing import CliRunner

from streamgen.cli import app


def test_the_version_needs_no_command():
    run = CliRunner().invoke(app, ["--version"])
    assert (run.exit_code, run.stdout) == (0, f"streamgen {version('streamgen')}\n")
