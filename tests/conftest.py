import pytest


@pytest.fixture(params=["in-memory", "streaming"])
def engine(request):
    return request.param
