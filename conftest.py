"""The client's examples talk to a daemon, whose broker is at `url`."""

import contextlib

import pytest

from tests.service.rig import Rig

CONFIG = """
[selectors.prompts]
candidates = ["terse", "step-by-step"]
budget = 20

[scorers.rooms]
reward = "kwh"
mappings.light = { light = [1] }

[rollouts.checkout]
champion = "live"
"""


@pytest.fixture(autouse=True)
def daemon_for_examples(request):
    if not request.node.nodeid.startswith("streamsel/service/client/"):
        yield
        return
    with contextlib.closing(Rig(request.getfixturevalue("tmp_path"))) as rig:
        rig.start_broker()
        rig.configure(CONFIG)
        rig.start_daemon()
        request.getfixturevalue("doctest_namespace")["url"] = rig.url
        yield
