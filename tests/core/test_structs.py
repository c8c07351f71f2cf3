from typing import Annotated

import numpy as np
import pytest

from streamgen.core.errors import SnapshotError
from streamgen.core.storage.packing import pack, unpack
from streamgen.core.structs import Array, Single, Struct, convert, load, read, store


def struct(**members):
    return type("Record", (Struct,), {"__annotations__": members})


Span = struct(low=float, high=float)
MEMBERS = {"count": int, "mean": float, "spans": Annotated[Array[Span], 2]}


def stored():
    array = np.array([(k, k + 0.5, [(1, 2), (3, 4)]) for k in range(3)], struct(**MEMBERS).dtype)
    return array, unpack(pack(store(array, version=1)))


def test_records_come_back_bit_for_bit():
    array, data = stored()
    load(data, twin := np.zeros_like(array), version=1)
    assert twin.tobytes() == array.tobytes()


def test_swapped_members_load_by_name_at_any_depth():
    spans = Annotated[Array[struct(high=float, low=float)], 2]
    twin = np.zeros(3, struct(mean=float, count=int, spans=spans).dtype)
    load(stored()[1], twin, version=1)
    assert twin["count"].tolist() == [0, 1, 2]
    assert twin["mean"].tolist() == [0.5, 1.5, 2.5]
    assert twin["spans"]["low"].tolist() == [[1, 3]] * 3
    assert twin["spans"]["high"].tolist() == [[2, 4]] * 3


@pytest.mark.parametrize(
    "members",
    [
        {"total": int, "mean": float, "spans": MEMBERS["spans"]},
        MEMBERS | {"count": float},
        MEMBERS | {"extra": float},
        {"count": int, "spans": MEMBERS["spans"]},
        MEMBERS | {"spans": Annotated[Array[Span], 3]},
        MEMBERS | {"spans": Annotated[Array[float], 4]},
        MEMBERS | {"spans": Annotated[Array[struct(low=float, top=float)], 2]},
    ],
    ids=["renamed", "retyped", "added", "removed", "longer", "flattened", "renamed inside"],
)
def test_other_members_are_refused(members):
    twin = np.zeros(3, struct(**members).dtype)
    with pytest.raises(ValueError, match="an array"):
        load(stored()[1], twin, version=1)
    assert not any(twin.tobytes())


@pytest.mark.parametrize("shape", [2, 4, (3, 1)])
def test_another_shape_is_refused(shape):
    array, data = stored()
    with pytest.raises(ValueError, match="does not match"):
        load(data, np.zeros(shape, array.dtype), version=1)


def test_short_data_and_another_version_are_refused():
    array, data = stored()
    with pytest.raises(ValueError, match="does not match"):
        load(data | {"data": data["data"][:-8]}, array, version=1)
    with pytest.raises(SnapshotError, match="another version"):
        load(data, array, version=2)


def test_a_record_converts_to_a_narrower_one_that_has_other_members():
    class Narrow(struct(count=int, mean=float, extra=float)):
        mean: Single

    twin = np.zeros(3, Narrow.dtype)
    convert(read(stored()[1], version=1), twin)
    assert twin.tolist() == [(0, 0.5, 0.0), (1, 1.5, 0.0), (2, 2.5, 0.0)]
    assert twin.itemsize == 20


def test_stored_members_cannot_be_objects():
    with pytest.raises(ValueError, match="no known type"):
        read({"version": 1, "members": '"|O"', "shape": (1,), "data": bytes(8)}, version=1)
