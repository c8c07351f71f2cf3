"""A damaged kernel cache is compiled again. Loading one could crash, so each run is a process."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numba import njit
from numba.core.errors import NumbaError

from streamgen.core.kernels import seldom, subkernel

SCRIPT = """
from streamgen.robust import calibration
p_value = calibration.Tail().calibrate(0.25)
assert abs(p_value - 0.25) < 1e-12
print("loaded" if calibration._calibrated.stats.cache_hits else "compiled")
"""


# Root may write anywhere, so a folder's mode would not do.
READ_ONLY = """
import os, sys
def refuse(event, details):
    if event == "open" and str(details[0]).startswith(os.environ["STREAMGEN_CACHE_DIR"]):
        if details[2] & (os.O_WRONLY | os.O_RDWR):
            raise PermissionError
sys.addaudithook(refuse)
"""


def start(cache, first=""):
    environment = os.environ | {"STREAMGEN_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", first + SCRIPT]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)


def finish(process):
    output = process.communicate()[0]
    assert process.returncode == 0
    return output.decode().strip()


def files(cache):
    return [path for path in cache.rglob("*") if path.is_file()]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """A cache that two processes filled at once."""
    folder = tmp_path_factory.mktemp("cache")
    assert "compiled" in [finish(process) for process in [start(folder), start(folder)]]
    return folder


def test_processes_that_compile_at_once_leave_one_sound_file(cache):
    assert len(files(cache)) == 1
    assert finish(start(cache)) == "loaded"


def test_a_read_only_cache_is_read_and_an_empty_one_stays_so(cache, tmp_path):
    assert finish(start(cache, READ_ONLY)) == "loaded"
    assert (finish(start(tmp_path, READ_ONLY)), files(tmp_path)) == ("compiled", [])


@pytest.mark.parametrize("decorator", [subkernel, seldom])
def test_numba_still_compiles_inner_kernels_without_reference_counts(decorator):
    """Without them nothing can be allocated. If this fails, the detector has become slower."""
    inner = decorator(lambda n: np.empty(n).size)
    with pytest.raises((NumbaError, RuntimeError), match="NRT"):
        njit(lambda n: inner(n))(3)


def overwrite_code(data):
    """Leave the pickle whole, so that only a checksum can tell."""
    at = max(data.find(b"\x7fELF"), 0) + 64
    return data[:at] + b"\xff" * 256 + data[at + 256 :]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], overwrite_code],
    ids=["emptied", "truncated", "corrupted"],
)
def test_a_damaged_cache_is_compiled_again_and_mended(cache, damage):
    for path in files(cache):
        path.write_bytes(damage(path.read_bytes()))
    assert finish(start(cache)) == "compiled"
    assert finish(start(cache)) == "loaded"
