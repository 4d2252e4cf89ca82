"""Devices that come and go, with reloads and kills on the way. It needs the /proc of Linux."""

import asyncio
import random
import signal
import time
from pathlib import Path

import click

from benchmarks.daemon import new_rig
from streamsel.service import Publisher
from tests.service.rig import stop

CONFIG = """
[scorers.s]
subscribe = "gateways/+/up"
trajectory = "device"
reward = "meter.power"
max_trajectories = 50000
mappings.volts = { "meter.volts" = [225, 235] }
mappings.changing = { "meter.volts" = [%d] }
"""
READINGS = 10  # of each device
DEVICES_A_GATEWAY = 1000


async def gateway(url, number):
    """It numbers its devices' readings, and resends them until their receipt."""
    rng = random.Random(number)
    publisher = Publisher(url, "s")
    publisher._topic = f"gateways/{number}/up"
    total = 0
    async with publisher:
        for _ in range(READINGS):
            for device in range(DEVICES_A_GATEWAY):
                total += (power := rng.randrange(100))
                meter = {"power": str(power), "volts": rng.randrange(220, 240)}
                await publisher.send({"device": f"{number}-{device}", "meter": meter})
    return total


def mebibytes(rig):
    status = Path(f"/proc/{rig.daemon.pid}/status").read_text()
    disk = sum(file.stat().st_size for file in (rig.folder / "state").iterdir())
    return int(status.partition("VmRSS:")[2].split()[0]) / 2**10, disk / 2**20


async def disturb(rig, step):
    """In each tenth of the run. The last kill is early, so that a leak would have time to show."""
    await asyncio.sleep(0.1)
    if step % 10 in (1, 2, 3) and step < 50:
        victim = "broker" if step % 10 == 3 else "daemon"
        stop(getattr(rig, victim), signal.SIGKILL)
        await asyncio.to_thread(getattr(rig, f"start_{victim}"))
    elif step % 5 == 0:
        rig.configure(CONFIG % (220 + step))
        rig.daemon.send_signal(signal.SIGHUP)


async def run(rig, gateways):
    total = 0
    for step in range(100):
        numbers = range(step * gateways // 100, (step + 1) * gateways // 100)
        sending = [gateway(rig.url, number) for number in numbers]
        total += sum((await asyncio.gather(disturb(rig, step), *sending))[1:])
        if step % 10 == 9:
            memory, disk = mebibytes(rig)
            print(f"{step + 1}%: {memory:.0f} MiB of memory, {disk:.0f} MiB of disk", flush=True)
    return total


@click.command()
@click.option("--devices", default=1_000_000)
def main(devices):
    start = time.perf_counter()
    with new_rig() as rig:
        rig.configure(CONFIG % 0)
        rig.start_daemon()
        total = asyncio.run(run(rig, devices // DEVICES_A_GATEWAY))
        state = rig.state("s")
        reloads = sum(log.read_text().count("reloaded") for log in rig.folder.glob("daemon-*.log"))
    model = state["model"]
    counted = sum(n * mean for n, mean in zip(model["counts"], model["means"], strict=True))
    print(
        f"{state['observations']:,} of {devices * READINGS:,} observations, after {reloads} reloads"
    )
    print(f"{state['best']}: rewards of {counted:,.0f}, of {total:,} sent")
    print(*(f"{state[key]:,} {key};" for key in ("duplicates", "refused", "missing", "let_go")))
    print(f"{time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
