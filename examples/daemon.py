"""A private Mosquitto and the daemon do both jobs on real data. Run it with `make example`.

Four workers find a rule for the Phishing data. A candidate is [feature, threshold]: "phishing if
below it". Then a device replays the Shuttle sensor log, each reading on a topic of its own, and
halfway through the sensor that best explains the anomalies dies.
"""

import asyncio
import itertools
import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import aiomqtt
from river import datasets

from streamsel.service import work

ROWS = list(datasets.Phishing())
STREAMSEL = [sys.executable, "-m", "streamsel"]
SCORER = """
[scorers.shuttle]
subscribe = "craft/+/+"
reward = "anomaly"
mappings.f1 = { f1 = [45, 55, 65] }
mappings.f9 = { f9 = [2, 10, 50] }
half_life = 500
"""


def fails(trial):
    feature, threshold = trial.candidate
    features, is_phishing = ROWS[trial.case % len(ROWS)]
    return (features[feature] < threshold) != is_phishing


def write_configs(folder, port):
    rules = [[feature, threshold] for feature in ROWS[0][0] for threshold in (0.25, 0.75)]
    (folder / "mosquitto.conf").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nlog_dest none\n"
        "max_queued_messages 100000\n"
    )
    (folder / "service.toml").write_text(
        f'[broker]\nurl = "mqtt://127.0.0.1:{port}"\n\n'
        f"[selectors.rules]\ncandidates = {json.dumps(rules[::-1])}\nbudget = 4000\nseed = 1\n"
        + SCORER
    )


async def watch(folder):
    shown = None
    while True:
        status = await asyncio.to_thread(
            subprocess.run, [*STREAMSEL, "status", folder, "--json"], capture_output=True
        )
        state = json.loads(status.stdout or "{}").get("selectors", {}).get("rules", {})
        if state.get("champion", shown) != shown:
            shown = state["champion"]
            print(f"after {state['spent']:,} trials the champion is {shown}", flush=True)


async def run_workers(url, folder):
    watcher = asyncio.create_task(watch(folder))
    counts = await asyncio.gather(
        *(work(url, "rules", loss=fails, until_idle=True) for _ in range(4))
    )
    watcher.cancel()
    print(f"the workers ran {counts} trials\n", flush=True)


async def replay_sensors(port):
    readings = iter(datasets.Shuttle())
    sent = 0
    async with aiomqtt.Client("127.0.0.1", port) as device:
        await device.subscribe("streamsel/shuttle/state")
        dead = None
        for _ in range(2):
            for sensors, is_anomaly in itertools.islice(readings, 1500):
                for name in ("f1", "f9"):
                    value = "unavailable" if name == dead else sensors[name]
                    await device.publish(f"craft/shuttle-1/{name}", value)
                await device.publish("craft/shuttle-1/anomaly", "ON" if is_anomaly else "OFF")
                sent += 1
            async for message in device.messages:
                if (state := json.loads(message.payload))["observations"] == sent:
                    break
            health = f"{dead} has died" if dead else "all sensors work"
            print(f"{health}: after {sent:,} readings the best mapping is {state['best']}")
            dead = state["best"]
    print(flush=True)


def main():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_configs(folder, port)
        for command in (
            ["mosquitto", "-c", folder / "mosquitto.conf"],
            [*STREAMSEL, "serve", folder / "service.toml", "--state", folder / "state"],
        ):
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        time.sleep(0.5)  # the workers would wait for the broker too, but with warnings
        asyncio.run(run_workers(f"mqtt://127.0.0.1:{port}", folder / "state"))
        asyncio.run(replay_sensors(port))
        subprocess.run([*STREAMSEL, "status", folder / "state"], check=True)


if __name__ == "__main__":
    main()
