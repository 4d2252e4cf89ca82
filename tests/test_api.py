"""Every public name teaches its use, and the API page agrees with the code."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

import streamsel as ss

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
ROWS = re.findall(r"(?m)^\| (`.*?) \|(.*)\|$", PAGE)
NAMES = {name: getattr(ss, name) for name in ss.__all__} | {
    name: getattr(importlib.import_module(module.strip("`")), name)
    for module, names in ROWS
    if module.startswith("`streamsel.")
    for name in re.findall(r"`(\w+)`", names)
}
DOCUMENTED = {
    name: each for name, each in NAMES.items() if name != "Event"
}  # a union has no docstring
MADE_FOR_YOU = ("Arena", "Model")  # nobody calls their constructors


def parameters(thing):
    if isinstance(thing, type) and issubclass(thing, Exception | dict | str):
        return []
    return [name for name in inspect.signature(thing).parameters if not name.startswith("_")]


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_docstring_has_the_parameters_and_an_example(name):
    thing = NAMES[name]
    own = inspect.getdoc(thing)
    inherited = " ".join(base.__doc__ or "" for base in getattr(thing, "__mro__", ()))
    words = set(re.findall(r"\w+", own.partition(">>>")[0] + inherited))
    assert ">>>" in own
    assert name in MADE_FOR_YOU or [each for each in parameters(thing) if each not in words] == []


def test_the_page_has_every_public_name():
    assert [name for name in ss.__all__ if not re.search(rf"`{name}\b", PAGE)] == []


@pytest.mark.parametrize(("names", "members"), [row for row in ROWS if "streamsel." not in row[0]])
def test_the_page_states_only_what_is_there(names, members):
    for name, arguments in re.findall(r"`(\w+)(?:\((.*?)\))?`", names):
        thing = NAMES[name]
        if arguments:
            flat = re.sub(r"=(\(.*?\)|[^,]*)", "", arguments)
            assert re.findall(r"\w+", flat) == parameters(thing)
        if isinstance(thing, type):
            source = "".join(
                inspect.getsource(base) for base in thing.__mro__ if "streamsel" in base.__module__
            )
            stated = re.findall(r"`([a-z_]+)[`(]", members)
            assert [
                each
                for each in stated
                if each != "in" and not re.search(rf"(def |\.| ){each}\b", source)
            ] == []
