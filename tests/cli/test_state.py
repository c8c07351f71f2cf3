import pytest
from typer.testing import CliRunner

from streamgen.cli import app
from streamgen.core.errors import ConfigError


def test_inspecting_a_store_names_the_command_that_reads_one(tmp_path):
    with pytest.raises(ConfigError, match="takes a Kafka pipeline's YAML file") as caught:
        CliRunner().invoke(app, ["state", "inspect", str(tmp_path)], catch_exceptions=False)
    assert str(caught.value).endswith(f"run `streamgen state export {tmp_path} FILE`")
