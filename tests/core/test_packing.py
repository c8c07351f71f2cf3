import random
import struct
import zlib

import numpy as np
import pytest

import streamgen
from streamgen.anomaly import Detector
from streamgen.core.errors import SnapshotError
from streamgen.core.packing import pack, unpack

TREE = {"a": [1, 2.5, None, True], (1, "x"): b"\x00\xff", 7: {"é": -float("inf")}}


def sealed(tree_text, arrays=b""):
    body = struct.pack("<I", len(tree_text)) + tree_text + arrays
    return b"SGEN" + struct.pack("<HI", 1, zlib.crc32(body)) + body


def test_data_comes_back_as_it_was():
    array = np.arange(6.0).reshape(2, 3).T
    tree, restored = unpack(pack([TREE, array]))
    assert tree == TREE
    np.testing.assert_array_equal(restored, array, strict=True)


def test_every_truncation_and_every_flipped_byte_is_refused():
    data = pack(TREE)
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            with pytest.raises(SnapshotError):
                unpack(damaged)


@pytest.mark.parametrize(
    "text", [b'["f8",1000000,1000000]', b'["f8",-1]', b'["O",1]', b"{}", b"[]", b"[" * 10**5]
)
def test_a_forged_tree_is_refused_without_allocating(text):
    with pytest.raises(SnapshotError, match="malformed"):
        unpack(sealed(text))


@pytest.mark.parametrize("name", ["os.system", "core.kernels", "anomaly.Result", "mle.__name__"])
def test_a_snapshot_can_name_nothing_but_a_model(name):
    with pytest.raises(SnapshotError, match="unknown model"):
        streamgen.from_bytes(pack({"model": name, "settings": {}, "parts": {}, "state": {}}))


def test_a_fuzzed_header_gives_a_model_or_a_clear_error():
    detector, rng = Detector(time="t"), random.Random(0)
    detector.learn_one({"t": 0, "v": 1.0, "kind": "a"})
    data = detector.to_bytes()
    end = 14 + int.from_bytes(data[10:14], "little")
    refused = 0
    for _ in range(2000):
        text = bytearray(data[14:end])
        at = rng.randrange(len(text))
        text[at : at + rng.randrange(6)] = rng.choice(
            [b"", b"9", b"null", b"NaN", b'["list"]', b"-"]
        )
        try:
            streamgen.from_bytes(sealed(bytes(text), data[end:])).score_one({"v": 2.0})
        except SnapshotError:
            refused += 1
    assert 1500 < refused < 2000
