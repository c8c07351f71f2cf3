"""Stored models open in every later release, and forged ones never reach a kernel.

`python -m tests.library.test_snapshots` adds a fixture for the present format.
"""

import contextlib
import copy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamgen
from streamgen.core.errors import BadInput, SnapshotError
from streamgen.core.storage.packing import FORMAT_VERSION, pack, unpack
from tests.library import zoo

FIXTURES = Path(__file__).parent / "fixtures"
CASES = {str(case): case for case in zoo.ALL if "wide" not in str(case)}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_models_open_and_go_on_learning(version):
    stored = unpack((FIXTURES / f"models-v{version}.bin").read_bytes())
    assert len(stored) >= 28
    for data, rows, answers in stored.values():
        model = streamgen.from_bytes(data)
        assert_allclose([model.log_pdf(*row) for row in rows], answers, rtol=1e-9)
        before = model.n_samples
        zoo.learn(model, rows[0])
        assert model.n_samples == pytest.approx(before + 1)


def places(tree, path=()):
    yield path, tree
    if isinstance(tree, dict | list | tuple):
        for key in tree if isinstance(tree, dict) else range(min(len(tree), 4)):
            yield from places(tree[key], (*path, key))


def replaced(tree, path, value):
    if not path:
        return value
    twin = list(tree) if isinstance(tree, tuple) else copy.copy(tree)
    twin[path[0]] = replaced(tree[path[0]], path[1:], value)
    return tuple(twin) if isinstance(tree, tuple) else twin


@pytest.mark.parametrize("case", zoo.ALL, ids=str)
def test_a_snapshot_with_any_array_reshaped_or_retyped_is_refused(case):
    tree = unpack(case.trained(case.rows()).to_bytes())
    arrays = [(path, node) for path, node in places(tree) if isinstance(node, np.ndarray)]
    assert arrays
    for path, array in arrays:
        forgeries = [array[None], np.concatenate([array, array]), np.ones_like(array, int), None]
        for forged in forgeries if array.size else []:
            with pytest.raises(SnapshotError):
                streamgen.from_bytes(pack(replaced(tree, path, forged)))


@pytest.mark.parametrize("case", CASES.values(), ids=str)
def test_a_snapshot_with_any_other_value_forged_is_refused_or_usable(case):
    model = case.trained(rows := case.rows())
    tree, refused = unpack(model.to_bytes()), 0
    for path, _ in places(tree):
        for forged in (-1, 10**12, "x", (), np.nan):
            try:
                twin = streamgen.from_bytes(pack(replaced(tree, path, forged)))
            except SnapshotError:
                refused += 1
                continue
            with contextlib.suppress(BadInput):
                twin.log_pdf(*rows[0])
                zoo.learn(twin, rows[0])
    assert refused > 20


if __name__ == "__main__":
    fixture = {}
    for name, case in CASES.items():
        model = case.trained(case.rows(n=30))
        fixture[name] = model.to_bytes(), case.rows(seed=99, n=4), case.answers(model)
    FIXTURES.mkdir(exist_ok=True)
    with (FIXTURES / f"models-v{FORMAT_VERSION}.bin").open("xb") as file:
        file.write(pack(fixture))
