import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from streamsel.cli import main


def test_demo_runs_every_part():
    output = CliRunner().invoke(main, ["demo"], catch_exceptions=False).output
    low, high, exact = map(float, re.search(r"(\S+) to (\S+)\)\nExact.* (\S+)", output).groups())
    assert low <= exact <= high < 0.3
    saved, own, best = re.search(
        r"(?s)\((\d+)%\).*?rate is (\S+), and the lowest (\S+)", output
    ).groups()
    assert (int(saved) > 80, own) == (True, best)
    assert "Best mapping: previous flow" in output


def test_simulate_prints_the_papers_columns():
    command = ["simulate", "--strategy", "find-expert", "--reservoir", "normal", "--json"]
    figures = json.loads(CliRunner().invoke(main, command).output)
    assert figures["actual_error"] == pytest.approx(0.411, abs=0.015)
    assert 42 < figures["test_length"] <= 49
    assert "Coins tested" in CliRunner().invoke(main, command[:-1]).output


def test_import_loads_no_adapter():
    heavy = "river aiomqtt asyncio matplotlib dask click rich scipy"
    code = f"from streamsel import *; import sys; print(set({heavy.split()}) & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
