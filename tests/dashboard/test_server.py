import json
import os
import signal
import socket
import subprocess
import sys
from codecs import BOM_UTF8
from unittest import mock
from urllib.parse import urlsplit

import pytest

from streamgen.cli.runs.serving import open_source, serve
from streamgen.core.errors import BadInput, ConfigError
from streamgen.dashboard.page import require_extra
from streamgen.dashboard.server import Server
from streamgen.dashboard.sources.file import FileSource
from streamgen.dashboard.sources.following import follow_lines
from streamgen.dashboard.sources.source import Source
from streamgen.dashboard.state.board import Board
from tests.broker.waiting import wait_for
from tests.dashboard.memory_log import MemoryLog
from tests.dashboard.support import get, lines, result, serving, showing

TOKEN = "a-secret-of-some-length"


def running(token=None, board=None):
    return showing(Source(board or Board("pumps")), token)


def test_host_and_origin_are_checked():
    with running() as url:
        for host in ["localhost:9000", "127.0.0.1", "[::1]:80"]:
            assert get(url, Host=host, Origin=f"http://{host}").status == 200
        for host in ["other.example", "127.0.0.1.other.example", "other.example@localhost", ""]:
            assert get(url, Host=host).status == 403
        for origin in ["http://other.example", "http://127.0.0.1:1", "null"]:
            assert get(url, Origin=origin).status == 403


def test_a_token_guards_everything():
    with running(TOKEN) as url:
        for path in ["/", "/api/overview", "/api/entity", "/plotly.js", f"/?token={TOKEN}"]:
            assert get(url, path).status == 401
        assert get(url, Authorization="Bearer wrong").status == 401
        assert get(url, Authorization=f"Bearer {TOKEN}", Host="pumps.example").status == 200
        assert get(url, "/", "token=wr%C3%B6ng").status == 401
        assert get(url, "/api/command", "{}", Content_Type="application/json").status == 401
        cookie = get(url, "/", f"token={TOKEN}").getheader("Set-Cookie")
        assert "HttpOnly" in cookie
        assert TOKEN not in cookie
        assert get(url, Cookie=cookie.partition(";")[0]).status == 200


@pytest.mark.parametrize(("host", "token"), [("0.0.0.0", None), ("", None), ("::", "short")])
def test_any_address_but_loopback_needs_a_token(host, token):
    with pytest.raises(ConfigError, match="STREAMGEN_DASHBOARD_TOKEN"):
        Server(Source(Board("pumps")), host, 0, token)


def test_a_port_in_use_is_named():
    with running() as url, pytest.raises(ConfigError, match="try another --port"):
        Server(Source(Board("pumps")), "127.0.0.1", urlsplit(url).port, None)


def test_a_browser_that_stops_reading_holds_nothing_up():
    board = Board("pumps")
    with running(board=board) as url, socket.socket() as stalled:
        stalled.connect(("127.0.0.1", urlsplit(url).port))
        stalled.sendall(b"GET /plotly.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 5)
        assert stalled.recv(12) == b"HTTP/1.1 200"
        board.add_lines(lines([result()]))
        assert json.loads(get(url).body)["events"] == 1


def test_a_file_is_followed_as_it_grows_and_when_it_is_replaced(tmp_path):
    path, (first, second) = tmp_path / "results.jsonl", lines([result("a"), result("b")])
    path.write_bytes(first + second[:20])
    with serving("dashboard", path, "--port", 0) as server:

        def shows(*keys):
            view = json.loads(get(server.url).body)
            return {row["key"] for row in view["entities"]} == set(keys) and not view["unreadable"]

        assert server.url.startswith("http://127.0.0.1:")
        wait_for(lambda: shows("a"), "the first result")
        with path.open("ab") as stream:
            stream.write(second[20:])
        wait_for(lambda: shows("a", "b"), "the finished line")
        (tmp_path / "new").write_bytes(BOM_UTF8 + b"".join(lines([result("c"), result("d")]))[:-1])
        os.replace(tmp_path / "new", path)
        wait_for(lambda: shows("c", "d"), "the new file, as an editor saves it")
        server.send_signal(signal.SIGINT)
        assert (server.wait(), server.stderr.read()) == (0, "")


@pytest.mark.parametrize("grows", [True, False])
def test_following_ends_when_the_middle_of_a_long_file_is_overwritten(tmp_path, grows):
    (path := tmp_path / "results.jsonl").write_bytes(b"1\n" * 10_000)
    batches = follow_lines(path)
    assert [next(batches).is_idle for _ in range(2)] == [False, True]
    path.write_bytes(b"1\n" * 5_000 + b"2\n" + (b"2\n" * 6_000 if grows else b"1\n" * 4_999))
    os.utime(path, (0, 0))  # the two writes may fall within one tick of the clock
    assert next(batches, None) is None


def test_files_and_flags_that_do_not_fit_are_refused(tmp_path, results):
    (events := tmp_path / "events.csv").write_text("t,v\n1,2\n")
    with pytest.raises(BadInput, match="streamgen score FILE -o"):
        FileSource(events)
    with pytest.raises(BadInput, match="streamgen score FILE --incidents"):
        FileSource(results, events)
    with pytest.raises(ConfigError, match="cannot read"):
        FileSource(tmp_path / "missing.jsonl")
    with pytest.raises(ConfigError, match="needs a pipeline"):
        open_source(results, None, allows_commands=True)


def test_commands_need_the_switch_and_the_dashboards_own_page():
    source, order = Source(Board("pumps")), '{"action": "mute", "key": "a", "seconds": 60}'
    with showing(source) as url:

        def status(body=order, **headers):
            return get(
                url, "/api/command", body, **{"Content_Type": "application/json"} | headers
            ).status

        assert status() == 403
        source.log = log = MemoryLog(source.board)
        assert status(Origin="http://other.example") == status(Origin="null") == 403
        assert status(Content_Type="text/plain") == status(Sec_Fetch_Site="same-site") == 403
        assert status(None) == 405
        assert status('{"action": "reset"}') == status(order.replace("60", "-1")) == 400
        assert log.given == []
        assert status(Origin=url.rstrip("/"), Sec_Fetch_Site="same-origin") == 200
        assert [(own.keys, round(own.until - own.start)) for own in log.given] == [(("a",), 60)]


def test_the_server_does_not_outlive_its_source():
    source = Source(Board("pumps"))
    source.run = mock.Mock(side_effect=ConfigError("the broker refused the password"))
    with pytest.raises(ConfigError, match="refused the password"):
        serve(source, "127.0.0.1", 0)


def test_a_missing_extra_says_how_to_add_it():
    with pytest.raises(ConfigError, match=r'pip install "\.\[dashboard\]".*\[dashboard\] @ git'):
        require_extra("plotly", "not_installed")


def test_following_a_topic_loads_none_of_the_models_libraries():
    modules = "streamgen.cli.runs.serving, streamgen.dashboard.sources.topic"
    code = f"import sys, {modules}; print(*{{'numba', 'river', 'scipy'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_on_every_interface_its_address_is_the_machines_name(results, monkeypatch):
    bound = socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: bound(("127.0.0.1", 0)))
    server = Server(FileSource(results, None), "0.0.0.0", 0, "a token of some length")
    server._socket.close()
    assert server.url.startswith(f"http://{socket.gethostname()}:")
