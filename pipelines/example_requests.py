"""Print a made-up shop's requests as JSON Lines. docs/tutorial.md scores them.

The day starts at 09:00. From 11:50 to 12:00, most of the checkout service's /pay requests fail.
"""

import argparse
import json
import random
from datetime import UTC, date, datetime, time, timedelta

DAY, OPENING = date(2025, 1, 6), time(9)
FAULT_START, FAULT_END = time(11, 50), time(12)
REQUESTS_A_SECOND = 2.0
ROUTES = {"checkout": ["/cart", "/address", "/pay"], "search": ["/find", "/suggest"]}


def requests(start, end):
    rng, now = random.Random(0), datetime.combine(DAY, OPENING, UTC)
    while (now := now + timedelta(seconds=rng.expovariate(REQUESTS_A_SECOND))).date() == DAY:
        service = rng.choice(list(ROUTES))
        route = rng.choice(ROUTES[service])
        is_broken = route == "/pay" and FAULT_START <= now.time() < FAULT_END
        status = 503 if rng.random() < (0.7 if is_broken else 0.01) else 200
        latency = round(rng.lognormvariate(4, 0.4), 1)
        if now.time() >= end:
            return
        if now.time() >= start:
            t = now.isoformat(timespec="milliseconds")
            yield {"t": t, "service": service, "route": route, "status": status, "latency": latency}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=time.fromisoformat, help="such as 09:00")
    parser.add_argument("end", type=time.fromisoformat, help="such as 12:00")
    for request in requests(**vars(parser.parse_args())):
        print(json.dumps(request))
