"""Print the pages that Alertmanager sends, in place of Slack. docs/tutorial.md uses it."""

import argparse
import contextlib
import json
from http.server import BaseHTTPRequestHandler, HTTPServer


class Pager(BaseHTTPRequestHandler):
    def do_POST(self):
        page = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for alert in page["alerts"]:
            notes = alert["annotations"]
            print(f"{alert['status'].upper()} {notes['summary']}\n  {notes['link']}", flush=True)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", help="where to listen, such as 127.0.0.1:5001")
    host, port = parser.parse_args().address.split(":")
    with contextlib.suppress(KeyboardInterrupt), HTTPServer((host, int(port)), Pager) as server:
        server.serve_forever()
