import asyncio
import os
import re
import subprocess
from pathlib import Path

import pytest
import trustme

from streamsel.service import Broker, Publisher, ServiceError, work
from tests.service.rig import eventually

DEPLOY = Path(__file__).parents[2] / "examples" / "deploy"
CONFIG = """
[selectors.p]
candidates = [1, 2]
budget = 20

[scorers.s]
reward = "r"
mappings.one = {}
"""
PASSWORD = "correct-horse"
LOGIN = 'ca_file = "ca.pem"\nusername = "streamsel"\npassword_file = "password"\n'


@pytest.fixture
def secured(rig):
    """The shipped broker config and ACL, moved to the test's folder and port."""
    folder, authority = rig.folder, trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    for name in ("server.pem", "server.key", "client.pem"):
        if name != "server.key":
            issued = authority.issue_cert("127.0.0.1")
        issued.private_key_and_cert_chain_pem.write_to_path(folder / name)
    (folder / "password").write_text(f"{PASSWORD}\r\n")
    (folder / "passwords").write_text(f"streamsel:{PASSWORD}\nworker:{PASSWORD}\n")
    subprocess.run(["mosquitto_passwd", "-U", folder / "passwords"], check=True)
    shipped = re.sub(r"(?m)^(listener|persistence).*", "", (DEPLOY / "mosquitto.conf").read_text())
    rig.url = rig.url.replace("mqtt:", "mqtts:")

    def start(login=LOGIN, acl=None, more=""):
        (folder / "acl").write_text(acl or (DEPLOY / "acl").read_text())
        rig.start_broker(re.sub(r"/etc/mosquitto(/certs)?", str(folder), shipped) + more)
        rig.configure(CONFIG, login)
        return rig.start_daemon(env={**os.environ, "WRONG": "wrong-horse"})

    return start


def test_the_shipped_setup_works_and_keeps_roles_apart(rig, secured):
    async def publish():
        async with Publisher(worker, "s") as publisher:
            await publisher.send({"r": 1})

    secured()
    files = {"ca_file": str(rig.folder / "ca.pem"), "password_file": str(rig.folder / "password")}
    worker = Broker(rig.url, username="worker", **files)
    assert asyncio.run(work(worker, "p", loss=lambda trial: 0)) == 20
    with pytest.raises(ServiceError, match="denied publishing on streamsel/s/observations"):
        asyncio.run(publish())
    assert PASSWORD not in rig.log
    assert not any(PASSWORD.encode() in f.read_bytes() for f in (rig.folder / "state").iterdir())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"login": LOGIN.replace("ca.pem", "other-ca.pem")}, "is not trusted"),
        (
            {"login": LOGIN.replace('_file = "password"', '_env = "WRONG"')},
            "refused the connection",
        ),
        ({"acl": "user streamsel\ntopic write streamsel/#"}, "denies the subscription to"),
        ({"acl": "user streamsel\ntopic read streamsel/#"}, "denied publishing on"),
    ],
)
def test_what_is_denied_is_named(rig, secured, settings, message):
    assert secured(**settings).wait(30) == 1
    assert message in rig.log
    assert "horse" not in rig.log


def test_mqtt_3_reports_a_silent_denial(rig, secured):
    secured(LOGIN + 'protocol = "3.1.1"', "user streamsel\ntopic write streamsel/#")
    eventually(lambda: "ACL denies" in rig.log)


def test_client_certificates(rig, secured):
    secured(
        LOGIN + 'cert_file = "client.pem"',
        more=f"require_certificate true\ncafile {rig.folder}/ca.pem",
    )
    assert "connected to" in rig.log
    rig.configure(CONFIG, LOGIN)
    rig.start_daemon(state="other", wait=False)
    eventually(lambda: "client certificate" in rig.log)
