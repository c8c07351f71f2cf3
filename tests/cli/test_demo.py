from itertools import islice

import pytest

from streamgen.cli.demo import events as demo_events
from streamgen.cli.demo.boosters import BOOSTERS, ODD_BOOSTER
from streamgen.cli.demo.log_lines import FIRST_FAULT, LOG
from streamgen.cli.demo.services import SERVICES
from streamgen.cli.demo.source import CONFIG, steps
from streamgen.pipeline.incidents.ledger import Ledger, event_time, start_of
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.problems.problems import Problems

REASONS = {
    "spike": ("pressure", {"level"}),
    "level shift": ("temperature", {"level"}),
    "frozen sensor": ("pressure", {"stuck"}),
    "broken relation": ("power", {"relation", "time of day"}),  # it is wrong for both
}


@pytest.fixture(scope="module")
def changes():
    """The changes of each step, through three turns of the database's fault."""
    operator, each = Operator(CONFIG), islice(steps(), demo_events.HISTORY_STEPS + 400)
    return [[c for output in operator.feed(own) for c in output.changes] for own in each]


@pytest.fixture(scope="module")
def incidents(changes):
    """Each incident that began up to soon after the fourth fault, with its first `step`."""
    start, ledger = next(steps())[0]["time"], Ledger((c, None) for own in changes for c in own)
    each = [own | {"step": (start_of(own) - start) / demo_events.STEP.seconds} for own in ledger]
    return [own for own in each if own["step"] < demo_events.HISTORY_STEPS + 160]


def test_each_fault_soon_opens_one_incident_with_its_own_reason(incidents):
    faults = list(islice(demo_events.faults(), len(REASONS)))
    # Twelve pumps for nine days are promised one false alert.
    assert sum(incident["key"] in demo_events.PUMPS for incident in incidents) <= len(faults) + 1
    for due, pump, kind in faults:
        (incident,) = (incident for incident in incidents if incident["key"] == pump)
        assert incident["explanation"][0]["field"] == REASONS[kind][0]
        assert incident["explanation"][0]["aspect"] in REASONS[kind][1]
        assert 0 <= incident["step"] - due < 20


def test_only_the_hot_pump_is_odd_among_its_peers(incidents):
    (incident,) = (incident for incident in incidents if incident["key"] in BOOSTERS)
    assert (incident["key"], incident["explanation"][0]["aspect"]) == (ODD_BOOSTER, "peers")
    # Its level cannot have become its normal while its peers still judge it.
    assert event_time(incident, "end") - start_of(incident) >= 149 * demo_events.STEP.seconds


def test_there_is_always_a_problem_and_one_spreads_from_the_database(changes):
    problems = Problems(CONFIG.depends_on)
    for step, own in enumerate(changes):
        for change in own:
            problems.add(change)
        if step >= demo_events.HISTORY_STEPS:
            assert any(problem.is_open and problem.is_critical for problem in problems)
    assert [problem.record()["keys"] for problem in problems].count(SERVICES) == 3


def test_the_log_has_one_incident_that_quotes_its_new_line(incidents):
    (incident,) = (incident for incident in incidents if incident["key"] == LOG)
    assert incident["step"] == FIRST_FAULT
    assert incident["explanation"][0]["template"].endswith("volume <*>: no space left")
