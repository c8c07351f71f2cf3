"""Detectors of one shape share the memory in which an event is judged, and must not notice."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamgen.anomaly import Detector
from streamgen.anomaly.driver.layout import NOTES
from tests.anomaly.test_detector import eventful


def events(shift=0.0):
    table = eventful(text=True)[:600]
    steps = np.arange(len(table))
    table = table.assign(b=table.b + shift, row=steps, load=steps % 7, wave=9 * np.sin(steps / 3))
    return table.to_dict("records")


def members(array):
    for name in array.dtype.names or ():
        if name != "is_muted":  # which the driver sets, and clears again
            yield from members(array[name])
    if not array.dtype.names:
        yield array


@pytest.mark.parametrize("settings", [{}, {"time": "t"}, {"time": "t", "context": ["load"]}])
def test_what_another_left_in_the_notes_changes_nothing(settings):
    def judge(rubbish):
        detector, results = Detector(**settings), []
        for event in events():
            layout = detector._model.columns.layout
            workspace = layout.workspace()
            workspace.owner = None
            for name in NOTES:
                for member in members(layout.array(workspace.memory, name)):
                    member[...] = rubbish
            results.append(repr(detector.score_learn_one(event)))
        return results, detector.to_bytes()

    assert judge(0) == judge(1)


def test_detectors_may_take_turns_between_scoring_and_learning():
    alone, first, second = (Detector(time="t") for _ in range(3))
    for event, other in zip(events(), events(100.0), strict=True):
        score = first.score_one(event)
        second.score_one(other)
        first.learn_one(event)
        second.learn_one(other)
        assert score == alone.score_one(event)
        alone.learn_one(event)
    assert first.to_bytes() == alone.to_bytes()


def test_each_thread_has_its_own():
    streams = [events(shift) for shift in range(4)]

    def judge(stream):
        detector = Detector(time="t")
        return [detector.score_learn_one(event).p_value for event in stream]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(judge, streams)) == list(map(judge, streams))
