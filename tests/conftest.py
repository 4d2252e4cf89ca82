import pytest
from hypothesis import HealthCheck, settings

from streamsel.selection.catalogue import STRATEGIES

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(params=STRATEGIES)
def strategy(request):
    return STRATEGIES[request.param]()
