"""A small shop on loopback, under load. A good checkout page is promoted, and a slow one stopped.

The pages and their latency are real. Whether a shopper buys is simulated.
"""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import streamsel as ss

SECONDS_TO_RENDER = {"classic": 0.001, "one-click": 0.001, "animated": 0.06}
CHANCE_TO_BUY = {"classic": 0.10, "one-click": 0.18, "animated": 0.18}

rollout = ss.Rollout(
    "classic",
    ["one-click", "animated"],
    share=0.3,
    guardrails={"ms": 20},
    wait=1,  # a shopper who has not bought within a second never does
    silent_reward=0,
)
is_decided = threading.Event()


def show(events):
    for event in events:
        if isinstance(event, ss.Promoted):
            print(f"after {event.spent:,} visits, {event.candidate} is promoted")
        elif isinstance(event, ss.Rejected):
            print(f"after {event.spent:,} visits, {event.candidate} is stopped ({event.reason})")
    if events and all(each.role != "challenger" for each in rollout.standings()):
        is_decided.set()


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):  # /checkout/SHOPPER
        began = time.perf_counter()
        visit = rollout.route(self.path.removeprefix("/checkout/"))
        time.sleep(SECONDS_TO_RENDER[visit.candidate])
        show(rollout.tell(visit, metrics={"ms": 1000 * (time.perf_counter() - began)}))
        self.reply({"page": visit.candidate, "visit": visit.id})

    def do_POST(self):  # /buy/VISIT
        show(rollout.tell(int(self.path.removeprefix("/buy/")), reward=1))
        self.reply({})

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def request(address, method, path):
    connection = HTTPConnection(*address)
    connection.request(method, path)
    return json.load(connection.getresponse())


def shop_until_decided(address, seed):
    rng = random.Random(seed)
    while not is_decided.is_set():
        page = request(address, "GET", f"/checkout/shopper-{rng.randrange(20_000)}")
        if rng.random() < CHANCE_TO_BUY[page["page"]]:
            request(address, "POST", f"/buy/{page['visit']}")


with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server, ThreadPoolExecutor(4) as shoppers:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    list(shoppers.map(shop_until_decided, [server.server_address] * 4, range(4)))
    server.shutdown()
print(rollout.split)
