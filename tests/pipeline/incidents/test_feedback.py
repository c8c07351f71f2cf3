"""Verdicts teach a pipeline what matters, for all its keys, and can be taken back."""

import json

import pytest

from streamgen.core.errors import ConfigError
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.desk import Desk
from streamgen.pipeline.incidents.commands import Confirmation, Orders
from streamgen.pipeline.results import encode_result
from tests.pipeline.driver import Driver
from tests.pipeline.streams import START
from tests.seeds import generator

HOSTS, FIELDS = [f"h{n}" for n in range(8)], ("ms", "cpu")


class Pipeline:
    """An operator behind the desk's `Log`, whose hosts report by the minute."""

    def __init__(self, fields=FIELDS, **sections):
        self.config = build_config({"events": {"key": "host", "time": "t"}} | sections)
        self.driver, self._rng, self._fields = Driver(self.config), generator(), fields
        self._minute, self._changes, self._orders = 0, [], Orders()
        self.run(600)

    def changes(self):
        return [(change, 0.0) for change in json.loads(encode_result(self._changes))]

    def orders(self):
        return self._orders

    def give(self, commands):
        for command in commands:
            self._orders.add(command)
            found = self.driver.obey(command)
            place = {"partition": 0, "partitions": 1, "offset": 0}
            self._orders.add(Confirmation(confirms=command.id, found=found, **place))
        self._changes += self.driver.state.take_output().changes
        return [self._orders.by_id[command.id] for command in commands]

    def run(self, minutes, shifts=None):
        """Return the results that page, of the hosts that are shifted."""
        events, shifts = [], shifts or {}
        for self._minute in range(self._minute + 1, self._minute + 1 + minutes):  # noqa: B020
            for host in HOSTS:
                own = {f: self._rng.normal(100, 2) + shifts.get((host, f), 0) for f in self._fields}
                events.append({"t": START + 60 * self._minute, "host": host} | own)
        (output,) = self.driver.feed(events)
        self._changes += output.changes
        hosts = {host for host, _ in shifts}
        return [own for own in output.results if own["alert"] and own["key"] in hosts]

    def fault(self, host, size, field="ms", lasts=5):
        """Return the incident that it pages for, or None."""
        alerts = self.run(lasts, {(host, field): size})
        self.run(45)
        return alerts[0]["incident"] if alerts else None

    def call_noise(self, count, size=24, **fault):
        each = [self.fault(host, size, **fault) for host in HOSTS[:count]]
        return [Desk(self).feedback(incident, "noise")[0].command.id for incident in each]


@pytest.mark.holds(0.9)
@pytest.mark.parametrize(("size", "lasts"), [(24, 1), (24, 10), (300, 3)])
def test_after_three_verdicts_the_like_stops_paging_and_nothing_else_does(size, lasts):
    pipeline = Pipeline()
    pipeline.call_noise(3, size, lasts=lasts)
    assert not pipeline.fault("h3", size, lasts=lasts)
    assert not pipeline.fault("h4", 0.7 * size, lasts=lasts)
    assert pipeline.fault("h5", 3 * size, lasts=lasts)
    assert pipeline.fault("h6", size, "cpu", lasts)
    assert pipeline.fault("h7", -min(size, 60), lasts=lasts)


@pytest.mark.holds(0.9)
def test_one_verdict_does_not_silence_a_clear_fault():
    pipeline = Pipeline()
    pipeline.call_noise(1)
    assert pipeline.fault("h3", 24)


@pytest.mark.holds(0.9)
def test_a_limit_and_an_outage_page_whatever_is_said_of_them():
    pipeline = Pipeline(model={"limits": {"ms": {"max": 115}}})
    pipeline.call_noise(3)
    assert pipeline.fault("h3", 24)
    pipeline.call_noise(3, -90, field="cpu")
    assert pipeline.fault("h4", -99.9, "cpu")


@pytest.mark.holds(0.9)
def test_verdicts_on_many_fields_leave_another_field_paging():
    fields = [f"f{n}" for n in range(7)]
    pipeline = Pipeline(fields)
    for at, field in enumerate(fields[1:]):
        each = [pipeline.fault(host, 24, field) for host in (HOSTS[1:] * 3)[3 * at : 3 * at + 3]]
        for incident in filter(None, each):
            Desk(pipeline).feedback(incident, "noise")
    assert pipeline.fault("h0", 24, "f0")


@pytest.mark.holds(0.9)
def test_verdicts_are_stored_and_can_be_taken_back_or_changed():
    pipeline = Pipeline()
    first, second, _ = pipeline.call_noise(3)
    stored, pipeline.driver = pipeline.driver.to_bytes(), Driver(pipeline.config)
    pipeline.driver.restore(stored)
    assert not pipeline.fault("h3", 24)
    Desk(pipeline).undo(first)
    Desk(pipeline).feedback(pipeline.orders().by_id[second].command.target, "useful")
    assert pipeline.fault("h4", 24)
    standing = [order.command.verdict for order in pipeline.orders().standing(0)]
    assert standing == ["noise", "useful"]
    for gone in (first, second):
        with pytest.raises(ConfigError, match="no verdict, accept or mute"):
            Desk(pipeline).undo(gone)


@pytest.mark.holds(0.9)
def test_an_accept_of_a_whole_problem_ends_it_and_undo_lets_it_page_again():
    pipeline, shifts = Pipeline(), {("h0", "ms"): 40, ("h1", "cpu"): 40}
    first, second = pipeline.run(3, shifts)
    problem = Desk(pipeline).problems.get(first["incident"])
    assert {own.id for own in problem.members} == {first["incident"], second["incident"]}
    Desk(pipeline).accept(problem.id)
    assert not Desk(pipeline).problems.get(problem.id).is_open
    assert not pipeline.run(3, shifts)
    events = pipeline.driver.table.entries["h0"].seen
    Desk(pipeline).undo(problem.id)
    assert pipeline.driver.table.entries["h0"].seen == events
    assert {own["key"] for own in pipeline.run(3, shifts)} == {"h0", "h1"}


@pytest.mark.holds(0.9)
def test_a_mute_of_a_problem_covers_its_keys_and_no_other():
    pipeline = Pipeline()
    first, _ = pipeline.run(3, {("h0", "ms"): 40, ("h1", "cpu"): 40})
    problem = Desk(pipeline).problems.get(first["incident"]).id
    pipeline.run(200)
    Desk(pipeline).mute([problem], 1e9, start=START)
    assert [bool(pipeline.fault(host, -40)) for host in HOSTS[:3]] == [False, False, True]
    Desk(pipeline).unmute(problem)
    assert pipeline.fault("h0", -40)
    with pytest.raises(ConfigError, match="has no problem p-0000"):
        Desk(pipeline).mute(["p-" + "0" * 16], 60)
