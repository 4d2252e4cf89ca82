import contextlib
import datetime
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from streamsel.cli import main
from streamsel.service import Broker
from streamsel.service.errors import ConfigError
from streamsel.service.server import config

SELECTOR = '[selectors.p]\ncandidates = ["é"]\nbudget = 10\n'


def check(tmp_path, content):
    (tmp_path / "c.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    return CliRunner().invoke(main, ["check", str(tmp_path / "c.toml")])


def test_a_file_from_notepad_is_valid(tmp_path):
    assert check(tmp_path, SELECTOR.replace("\n", "\r\n").encode("utf-8-sig")).exit_code == 0


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (SELECTOR + "oops", "line 4|end of document"),
        (SELECTOR.encode("cp1252"), "line 2 is not UTF-8"),
        ("[selectors.p]\nbudget =\xa09".encode(), "line 2, column 9.*no-break space"),
        (SELECTOR + "bugdet = 1", "selectors.p: .*bugdet"),
        (SELECTOR.replace("10", '"10"'), "selectors.p.budget"),
        (SELECTOR.replace("10", "0"), "selectors.p: budget"),
        (SELECTOR.replace('"é"', "2020-01-01"), r"selectors.p.candidates\[0\]"),
        (SELECTOR + 'strategy = "os.system"', "strategy must be one of"),
        (SELECTOR + 'strategy = "find-expert"\nmargin = 0.1', "margin is not a setting"),
        (SELECTOR.replace(".p]", '."a/#"]'), "the name must be"),
        (
            '[scorers.s]\nreward = "r"\nmappings.m = { x = [2, 1] }',
            "scorers.s.mappings.m: .*increase",
        ),
        ('[scorers.s]\nreward = "r"\nlookahead = 1\nmappings.m = {}', "lookahead needs trajectory"),
        ('[broker]\nurl = "mqtt://me:hunter2@localhost"\n' + SELECTOR, "cannot hold credentials"),
        ('[broker]\npassword = "hunter2"\n' + SELECTOR, "broker: .*password"),
        ('[broker]\nusername = "u"\npassword_file = "none"\n' + SELECTOR, "broker.password_file"),
        ("a = " + "[" * 5000, "nest"),
        ("", "there is no"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_check_names_the_line_or_key(tmp_path, content, place):
    result = check(tmp_path, content)
    assert result.exit_code == 2
    assert re.search(place, result.output)
    assert "hunter2" not in result.output


def test_a_password_does_not_cross_a_network_in_the_clear():
    with pytest.raises(ValueError, match="unencrypted"):
        Broker("mqtt://broker.invalid", username="u", password_env="P")


scalars = st.sampled_from(
    [0, 1, -1, 2**70, 0.5, True, "each", "race", "guarded", "x", datetime.date.min]
)
values = st.recursive(
    scalars | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=5,
)


def tables(schema, **valid):
    changes = st.dictionaries(st.sampled_from(schema.__struct_fields__), values, max_size=2)
    return changes.map(valid.__or__)


@settings(max_examples=600)
@given(
    st.one_of(
        tables(Broker).map(lambda table: {"broker": table, "selectors": {"p": {"budget": 5}}}),
        tables(config.SelectorConfig, budget=5).map(lambda table: {"selectors": {"p": table}}),
        tables(config.ScorerConfig, reward="r", mappings={"m": {}}).map(
            lambda t: {"scorers": {"s": t}}
        ),
        st.dictionaries(st.sampled_from(["broker", "selectors", "scorers", "metrics"]), values),
    )
)
def test_any_document_is_valid_or_a_config_error(document):
    with contextlib.suppress(ConfigError):
        assert config.parse(document, Path()).names
