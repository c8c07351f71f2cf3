"""A file that grows and is rotated, a pipe, the store's commands, and crashes."""

import gzip
import json
import os
import random
import shutil
import subprocess
import time

import pytest
from pyarrow import Table, parquet

from streamgen.cli.runs.watching import _default_store
from streamgen.core.errors import ConfigError, StreamgenError
from streamgen.files import ReadOptions
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.desk import Desk
from streamgen.pipeline.state_file import StateFile
from streamgen.watch import watcher as watcher_module
from streamgen.watch.run import own_store
from streamgen.watch.sources import file as file_module
from streamgen.watch.sources.file import FileSource
from streamgen.watch.store.database import Database
from streamgen.watch.store.log import StoreLog
from streamgen.watch.store.results import results_of
from tests.pipeline.streams import START, Run, fleet, merged, requests
from tests.seeds import shifted
from tests.watch.support import Store, Watching, command

EVENTS, FLAGS = {"key": "host", "time": "t"}, ("--key", "host", "--time", "t")
KILLS = int(os.environ.get("STREAMGEN_KILLS", 3))


def hosts(minutes, count=3):
    """One host after another has a fault, and h0 is silent for a while."""

    def factor(host, at):
        is_faulty = at >= 300 and at % 100 < 4 and at // 100 % count == host
        return None if host == 0 and 450 <= at < 480 else 5 if is_faulty else 1

    return fleet(minutes, factor, count)


def text(events, suffix=".jsonl", header=False):
    if suffix == ".jsonl":
        return "".join(json.dumps(event) + "\n" for event in events)
    rows = [*([events[0]] * header), *(event.values() for event in events)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def append(path, more):
    with path.open("a") as file:
        file.write(more)


def judged(records):
    """All but the line, which starts again in each file."""
    return [own | {"source": None} for own in records]


def assert_like_one_run(store, events, /, **sections):
    run = Run(events, finish=False, **{"events": EVENTS} | sections)
    assert judged(store.results()) == judged(
        sorted(run.results, key=lambda r: (r["time"], r["key"]))
    )
    assert judged(store.changes()) == judged(run.changes)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def follow(watching):
    def run(path, **sections):
        config = build_config({"events": EVENTS} | sections)
        return watching(config, FileSource(path, config, ReadOptions()))

    return run


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
@pytest.mark.parametrize("rotation", ["rename", "copy and cut"])
def test_no_event_is_lost_or_repeated_across_rotations_and_stops(
    follow, store, tmp_path, suffix, rotation
):
    path, events = tmp_path / f"events{suffix}", hosts(600)

    def rotate(part):
        for number in (2, 1):
            if (older := tmp_path / f"{path.name}.{number}").exists():
                older.rename(tmp_path / f"{path.name}.{number + 1}")
        (shutil.copy if rotation != "rename" else os.rename)(path, tmp_path / f"{path.name}.1")
        time.sleep(0.01)  # so that the files' times differ
        path.write_text(text(part, suffix, header=True))

    path.write_text(text(events[:400], suffix, header=True))
    with follow(path) as watcher:
        line = text(events[400:401], suffix)
        append(path, line[:20])
        time.sleep(0.3)
        append(path, line[20:] + text(events[401:600], suffix))
        rotate(events[600:800])
        watcher.until(lambda: len(store.results()) == 800)
    append(path, text(events[800:900], suffix))
    rotate(events[900:1_200])
    rotate(events[1_200:1_500])
    zipped = tmp_path / f"{path.name}.2"
    (tmp_path / f"{zipped.name}.gz").write_bytes(gzip.compress(zipped.read_bytes()))
    shutil.copystat(zipped, tmp_path / f"{zipped.name}.gz")
    zipped.unlink()
    with follow(path) as watcher:
        append(path, text(events[1_500:], suffix))
        watcher.until(lambda: len(store.results()) >= len(events))
    assert_like_one_run(store, events)


@pytest.mark.parametrize("last", ["Total,1,2\n", text(hosts(1), ".csv", header=True).split()[0]])
def test_rows_do_not_wait_behind_a_line_that_is_no_record(follow, store, tmp_path, last):
    (path := tmp_path / "events.csv").write_text(text(hosts(50), ".csv", header=True))
    append(path, f"{last.strip()}\n")
    with follow(path) as watcher:
        watcher.until(lambda: len(store.results()) == 150)


def test_a_plain_log_is_followed_with_its_stack_traces(follow, store, tmp_path):
    path = tmp_path / "app.log"
    path.write_text("2025-01-06 12:00:00 paid 1\n2025-01-06 12:00:01 it broke\n  at a.b(C:1)\n")
    with follow(path, events={"time": "time"}) as watcher:
        watcher.until(lambda: len(store.results()) == 2)
        append(path, "2025-01-06 12:00:02 paid 22\n")
        watcher.until(lambda: len(store.results()) == 3)
    first, second, third = (result["templates"] for result in store.results())
    assert first == third != second


@pytest.mark.parametrize("suffix", [".jsonl", ""], ids=["JSON Lines", "a table with no suffix"])
@pytest.mark.parametrize("mode", ["a", "w"])
def test_a_writer_goes_on_in_a_cut_file_with_no_header_or_after_a_hole(
    follow, store, tmp_path, suffix, mode
):
    path, events = tmp_path / f"events{suffix}", hosts(200)
    with path.open(mode, buffering=1) as writer:
        writer.write(text(events[:200], suffix, header=True))
        with follow(path) as watcher:
            shutil.copy(path, tmp_path / f"{path.name}.1")
            os.truncate(path, 0)
            writer.write(text(events[200:400], suffix))
            watcher.until(lambda: len(store.results()) >= 400)
        writer.write(text(events[400:], suffix))
        with follow(path):
            pass
    assert_like_one_run(store, events)


@pytest.mark.parametrize(("suffix", "first"), [(".json", 0), (".parquet", 0), (".parquet", 100)])
def test_a_document_that_is_written_afresh_gives_only_its_new_events(
    follow, store, tmp_path, monkeypatch, suffix, first
):
    def write(part):
        if suffix == ".json":
            path.write_text(json.dumps(part, indent=1))
        else:
            parquet.write_table(Table.from_pylist(part), path)

    monkeypatch.setattr(file_module, "_QUIET_SECONDS", 0.01)
    path, events = tmp_path / f"events{suffix}", hosts(200)
    write(events[:300])
    with follow(path) as watcher:
        path.write_bytes(b"PK\x03\x04")
        watcher.until(lambda: "a zip archive" in (watcher.source.health.problem or ""))
        write(events[first:])
        watcher.until(lambda: len(store.results()) >= 600 and not watcher.source.health.problem)
    assert_like_one_run(store, events)


def test_a_zipped_file_that_is_still_being_written_loses_no_event(follow, store, tmp_path):
    path, events = tmp_path / "events.jsonl.gz", hosts(200)
    with gzip.open(path, "wt") as writer:
        writer.write(text(events[:300]))
        writer.flush()
        with follow(path):
            writer.write(text(events[300:]))
    with follow(path):
        pass
    assert [own["time"] for own in store.results()] == [
        own["time"] for own in Run(events, events=EVENTS).results
    ]


def test_a_link_that_is_rotated_keeps_its_default_store(tmp_path):
    link, stores = tmp_path / "current", set()
    for name in ("monday", "tuesday"):
        link.unlink(missing_ok=True)
        link.symlink_to(name)
        stores.add(_default_store(build_config({}), link))
    assert len(stores) == 1


def test_bad_lines_and_a_deleted_file_are_never_all_quiet(follow, store, tmp_path):
    (path := tmp_path / "events.jsonl").write_text(text(hosts(10)) + "{oops\n")
    with follow(path) as watcher:
        assert "1 rows could not be read, last line 31" in watcher.source.health.gaps["faults"]
        path.unlink()
        watcher.until(lambda: "has been deleted" in (watcher.source.health.problem or ""))
        path.write_text(text(hosts(20)[30:]))
        watcher.until(lambda: len(store.results()) == 60 and not watcher.source.health.problem)


def test_a_live_file_that_stops_pages_by_the_wall_clock(follow, store, tmp_path):
    now, path = time.time(), tmp_path / "events.jsonl"
    path.write_text(text([{"t": now - n / 5, "host": "a", "v": n % 7} for n in range(400, 0, -1)]))
    with follow(path) as watcher:
        watcher.until(lambda: any(own["kind"] == "silence" for own in store.incidents()))


def test_a_store_refuses_other_settings_and_damage(follow, store, tmp_path):
    (path := tmp_path / "events.jsonl").write_text(text(hosts(10)))
    with follow(path), pytest.raises(ConfigError, match="another `streamgen watch` is using"):
        own_store(store.folder).__enter__()
    with pytest.raises(ConfigError, match=r'events.key was "host" .* another --store'):
        follow(path, events={"key": "role", "time": "t"}).__enter__()
    Database(store.folder).rows("UPDATE models SET snapshot = substr(snapshot, 9)")
    with pytest.raises(StreamgenError, match="is damaged"):
        follow(path).__enter__()


def test_old_results_and_ended_incidents_are_forgotten(follow, store, tmp_path):
    (path := tmp_path / "events.jsonl").write_text(text(hosts(602)))
    with follow(path):
        pass
    lines, is_cut = results_of(
        Database(store.folder), "h1", 1000 * START, 1000 * (START + 60 * 602)
    )
    assert (len(lines), is_cut) == (602, False)
    with follow(path, store={"retention": 0.001}):
        pass
    assert store.results() == []
    assert {own["status"] for own in store.incidents()} == {"opened"}
    assert results_of(Database(store.folder), "h1", 0, 1000 * START) == ([], True)


@pytest.mark.parametrize(
    "sections",
    [
        {"events": EVENTS | {"peers": "role", "fields": {"code": "category"}}},
        {"events": {"key": "service", "time": "t"}, "window": "1m"},
    ],
    ids=["peers", "windows"],
)
def test_steps_that_are_taken_again_give_the_same_models(
    follow, store, tmp_path, monkeypatch, sections
):
    """A copy of a running watcher's store is what a crash would leave."""
    monkeypatch.setattr(watcher_module, "_LEAST_EVENTS", 4_000)
    events = [own | {"code": 200 + len(own["host"])} for own in hosts(800, 6)]
    if "window" in sections:
        events = merged(requests(300, rate=10), requests(300, 1, "api", 10, lambda at, _: at > 280))
    path, third = tmp_path / "events.jsonl", len(events) // 3
    path.touch()
    for part in (events[:third], events[third:-third], events[-third:]):
        with follow(path, **sections) as watcher:
            rows = store.position()["rows"] + len(part)
            append(path, text(part))
            watcher.until(lambda: store.position()["rows"] == rows)  # noqa: B023
            Database(store.folder).rows("VACUUM INTO ?", str(tmp_path / "copy"))
        shutil.rmtree(store.folder)
        store.folder.mkdir()
        (tmp_path / "copy").rename(store.folder / "store.sqlite")
    assert_like_one_run(store, events, **sections)


def test_commands_are_obeyed_at_once_or_at_the_next_start(follow, store, tmp_path):
    path, events = tmp_path / "events.jsonl", hosts(900)
    path.write_text(text(events[: 3 * 302]))
    with follow(path):
        incident = store.incidents()[-1]
        (order,) = Desk(StoreLog(Database(store.folder))).accept(incident["id"])
        assert (order.state, store.incidents()[-1]["status"]) == ("confirmed", "accepted")
    (order,) = Desk(StoreLog(Database(store.folder))).mute(["h1"], 3_600)
    assert order.state == "waiting"
    append(path, text(events[3 * 302 :]))
    with follow(path):
        pass
    pages = {own["key"] for own in store.results() if own["alert"] and own["time"][11:16] > "05:10"}
    assert "h2" in pages
    assert "h1" not in pages
    listed = map(json.loads, command(tmp_path, "commands", "store", "--json").stdout.splitlines())
    assert [(own["action"], own["in_force"]) for own in listed] == [
        ("accept", True),
        ("mute", True),
    ]


def test_random_kills_change_no_result_and_lose_no_page(closed, sink, tmp_path):
    path, events, rng = (
        tmp_path / "events.jsonl",
        hosts(700 + 100 * KILLS, 20),
        random.Random(shifted()),
    )
    path.write_text(text(events[:5_000]))
    words, done = (path, *FLAGS, "--webhook", sink.url), 5_000
    own = closed(Watching(tmp_path, *words))
    own.until(lambda: "learned the past" in own.text())
    for _ in range(KILLS):
        for _ in range(rng.randrange(1, 10)):
            append(path, text(events[done : (done := done + 200)]))
            time.sleep(rng.uniform(0, 0.15))
        own.close()
        own = closed(Watching(tmp_path, *words))
    append(path, text(events[done:]))
    own.until(lambda: own.position()["rows"] == len(events))
    expected = {
        (change["id"], change["status"])
        for change in own.changes()
        if change["severity"] == "critical" and change["start"] >= "2025-01-06T05"
    }
    own.until(lambda: set(sink.changes()) >= expected)
    own.stop()
    assert_like_one_run(own, events)

    command(tmp_path, "state", "export", "store", "models.state")
    exported = StateFile.from_bytes((tmp_path / "models.state").read_bytes())
    run = Run(events, events=EVENTS)
    assert exported.models == StateFile.of(run.driver).models
    listed, tested = (
        command(tmp_path, name, "store", "--json").stdout for name in ("problems", "backtest")
    )
    assert listed == tested != ""


def test_a_pipe_pages_only_for_what_comes_after_its_history(closed, sink, tmp_path):
    own = closed(Watching(tmp_path, "-", *FLAGS, "--webhook", sink.url, stdin=subprocess.PIPE))
    events = hosts(405)
    own.process.stdin.write(text(events[: 3 * 390], ".csv", header=True).encode())
    own.process.stdin.flush()
    own.until(lambda: "learned the past" in own.text())
    own.process.stdin.write(text(events[3 * 390 :], ".csv").encode())
    own.process.stdin.close()
    own.until(lambda: "h1" in {body["key"] for body in sink.accepted()})
    assert "05:00" not in {body["start"][11:16] for body in sink.accepted()}
    assert sink.accepted()[0]["link"].startswith(own.url)
    own.until(lambda: own.overview()["gaps"] == ["Standard input has ended."])
    own.until(
        lambda: {s.labels["host"] for s in own.samples("streamgen_score")} == {"h0", "h1", "h2"}
    )
    own.stop()
