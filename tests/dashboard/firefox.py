"""Debian's Firefox, which Playwright cannot drive, through its own Marionette protocol."""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.broker.server import free_ports
from tests.broker.waiting import PATIENCE, wait_for


@contextmanager
def firefox(profile, url):
    """Open `url`, and yield a function that evaluates an expression in the page."""
    if not shutil.which("firefox-esr"):
        pytest.skip("needs firefox-esr on PATH")
    (port,) = free_ports(1)
    profile.mkdir()
    settings = {"marionette.port": port, "network.dns.disabled": True, "network.proxy.type": 0}
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in settings.items())
    (profile / "user.js").write_text("".join(lines))
    command = ["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", profile]

    def connect():
        with suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port), PATIENCE)

    environment = os.environ | {"HOME": str(profile)}
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            with wait_for(connect, "Firefox", pause=0.1) as link, link.makefile("rb") as replies:

                def receive():
                    size = b"".join(iter(lambda: replies.read(1) or b":", b":"))
                    return json.loads(replies.read(int(size)))

                def call(name, **parameters):
                    message = json.dumps([0, 1, f"WebDriver:{name}", parameters])
                    link.sendall(f"{len(message)}:{message}".encode())
                    _, _, error, answer = receive()
                    assert error is None, error
                    return answer

                receive()  # its greeting
                call("NewSession")
                call("Navigate", url=url)
                yield lambda code: call("ExecuteScript", script=f"return {code}", args=[])["value"]
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def texts_of(evaluate, selector):
    return evaluate(f"[...document.querySelectorAll('{selector}')].map(n => n.textContent)")
