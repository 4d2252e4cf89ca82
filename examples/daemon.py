"""A private Mosquitto, the daemon and four workers find a rule for the Phishing data.

Run it with `make example`. A candidate is [feature, threshold]: "phishing if below it".
"""

import asyncio
import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from river import datasets

from streamsel.service import work

ROWS = list(datasets.Phishing())
STREAMSEL = [sys.executable, "-m", "streamsel"]


def fails(trial):
    feature, threshold = trial.candidate
    features, is_phishing = ROWS[trial.case % len(ROWS)]
    return (features[feature] < threshold) != is_phishing


def write_configs(folder, port):
    rules = [[feature, threshold] for feature in ROWS[0][0] for threshold in (0.25, 0.75)]
    (folder / "mosquitto.conf").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nlog_dest none\n"
    )
    (folder / "service.toml").write_text(
        f'[broker]\nurl = "mqtt://127.0.0.1:{port}"\n\n'
        f"[selectors.rules]\ncandidates = {json.dumps(rules[::-1])}\nbudget = 4000\nseed = 1\n"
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
        subprocess.run([*STREAMSEL, "status", folder / "state"], check=True)


if __name__ == "__main__":
    main()
