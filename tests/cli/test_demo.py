from itertools import islice

import pytest

from streamgen.cli.demo import events as demo_events
from streamgen.cli.demo.boosters import BOOSTERS, ODD_BOOSTER
from streamgen.cli.demo.requests import SERVICE
from streamgen.cli.demo.services import SERVICES
from streamgen.cli.demo.source import DemoSource

REASONS = {
    "spike": ("pressure", {"level"}),
    "level shift": ("temperature", {"level"}),
    "frozen sensor": ("pressure", {"stuck"}),
    "broken relation": ("power", {"relation", "time of day"}),  # it is wrong for both
}


@pytest.fixture(scope="module")
def source():
    """The demo up to soon after the fourth fault."""
    source = DemoSource()
    for _ in range(160):
        source.step()
    return source


@pytest.fixture(scope="module")
def incidents(source):
    """Each incident, with its first `step`."""
    start = next(demo_events.steps())[0]["time"]
    found = [source.board.incident(row["id"]) for row in source.board.news()["incidents"]]
    return [i | {"step": (i["start"] / 1000 - start) / demo_events.STEP.seconds} for i in found]


def test_each_fault_soon_opens_one_incident_with_its_own_reason(incidents):
    faults = list(islice(demo_events.faults(), len(REASONS)))
    # Twelve pumps for nine days are promised one false alert.
    assert sum(incident["key"] in demo_events.PUMPS for incident in incidents) <= len(faults) + 1
    for due, pump, kind in faults:
        (incident,) = (incident for incident in incidents if incident["key"] == pump)
        assert incident["parts"][0]["field"] == REASONS[kind][0]
        assert incident["aspects"][0] in REASONS[kind][1]
        assert 0 <= incident["step"] - due < 20


def test_only_the_hot_pump_is_odd_among_its_peers(incidents):
    (incident,) = (incident for incident in incidents if incident["key"] in BOOSTERS)
    assert (incident["key"], incident["aspects"][0]) == (ODD_BOOSTER, "peers")
    # Its level cannot have become its normal while its peers still judge it.
    assert (incident["end"] - incident["start"]) / 1000 >= 149 * demo_events.STEP.seconds


def test_there_is_always_a_problem_and_one_spreads_from_the_database():
    board = (source := DemoSource()).board
    for _ in range(400):
        assert board.overview()["urgent"]
        source.step()
    each = [
        [board.incident(n)["key"] for n in own["incidents"]] for own in board.news()["problems"]
    ]
    assert each.count(SERVICES) == 3


def test_the_web_shops_errors_are_traced_to_their_route(incidents):
    (incident,) = (incident for incident in incidents if incident["key"] == SERVICE)
    assert incident["message"].startswith("status=500 rose")
    assert "mostly for route=/pay" in incident["message"]
