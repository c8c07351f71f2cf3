"""What each release stored carries on: warm, quiet, and knowing what it had learned."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamgen
from streamgen.core.errors import SnapshotError
from streamgen.core.storage.packing import FORMAT_VERSION, pack, unpack
from tests.seeds import generator
from tests.stored import released
from tests.stored.released import AFTER, FAULT

FOLDER = Path(released.__file__).parent


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), scope="module")
def stored(request):
    return unpack((FOLDER / f"detectors-v{request.param}.bin").read_bytes())


@pytest.mark.parametrize("stream", released.STREAMS, ids=lambda stream: stream.__name__)
def test_a_stored_detector_predicts_as_well_and_finds_the_next_fault(stored, stream):
    data, likelihoods = stored[stream.__name__]
    results = streamgen.from_bytes(data).score_learn_many(released.events(stream)[1])
    assert not results.warming_up.any()
    # The edges of office hours were only excused in version 1, and are known less well.
    assert results.alert[:FAULT].sum() <= (stream is released.office)
    assert results.alert[FAULT : FAULT + 2].any()
    # From the first event on, so before anything could have been learned anew.
    for end in (20, FAULT):
        assert results.log_likelihood[:end].mean() > likelihoods[:end].mean() - 0.5


def test_a_stored_detector_comes_to_miss_a_field(stored):
    detector, future = (
        streamgen.from_bytes(stored["related"][0]),
        released.events(released.related)[1],
    )
    detector.score_learn_many(future[:FAULT])
    results = detector.score_learn_many(future[:60].drop(columns="load"))
    assert results.explanation.iloc[-1] == "load (missing)"


@pytest.mark.parametrize("name", ["daily", "weekly", "office"])
def test_a_stored_detector_keeps_its_daily_cycle(stored, name):
    (periods,) = streamgen.from_bytes(stored[name][0]).cycles().values()
    assert "a cycle every day" in map(str, periods)


def test_an_open_incident_stays_anomalous_and_does_not_page_again(stored):
    results = streamgen.from_bytes(stored["incident"][0]).score_learn_many(
        released.incident()[-10:]
    )
    assert results.anomalous.all()
    assert not results.alert.any()


def test_a_young_detector_keeps_its_first_values(stored):
    data, likelihoods = stored["young"]
    results = streamgen.from_bytes(data).score_learn_many(released.incident()[7:400])
    assert results.warming_up.iloc[0]
    assert results.log_likelihood[:2].mean() > likelihoods[:2].mean() - 1
    assert not results.warming_up.iloc[143]
    assert not results.alert.any()


def test_a_stored_calibrator_gives_the_same_p_values(stored):
    data, p_values = stored["calibrator"]
    calibrator = streamgen.from_bytes(data)
    again = [calibrator.judge(score).p_value for score in released.scores()[-AFTER:]]
    assert_allclose(again, p_values, rtol=1e-9)


def test_a_converted_detector_is_stored_anew_and_goes_on_bit_for_bit(stored):
    detector, future = streamgen.from_bytes(stored["daily"][0]), released.events(released.daily)[1]
    twin = streamgen.from_bytes(detector.to_bytes())
    assert twin.score_learn_many(future).equals(detector.score_learn_many(future))


@pytest.mark.parametrize("name", ["weekly", "contexts", "nightly_job"])
def test_a_forged_snapshot_of_version_1_is_refused_or_harmless(name):
    tree = unpack(unpack((FOLDER / "detectors-v1.bin").read_bytes())[name][0])
    future, rng = released.events(getattr(released, name))[1][:20], generator()
    words, opened = np.frombuffer(tree["state"]["arrays"], np.float64), 0
    for _ in range(40):
        forged = words.copy()
        forged[rng.integers(len(words), size=60)] = rng.choice(
            [np.nan, np.inf, -1, 1e18, 1e300], 60
        )
        tree["state"]["arrays"] = forged.tobytes()
        with np.errstate(all="ignore"):
            try:
                streamgen.from_bytes(pack(tree)).score_learn_many(future)
            except SnapshotError:
                continue
        opened += 1
    assert opened > 10
