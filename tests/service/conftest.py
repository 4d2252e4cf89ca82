import contextlib

import pytest

from tests.service.rig import Rig


@pytest.fixture
def rig(tmp_path):
    with contextlib.closing(Rig(tmp_path)) as rig:
        yield rig
