import pytest

import starfold_gpu as starfold
from starfold_gpu.devices.choice import open_engine
from starfold_gpu.engines import diagnosis
from starfold_gpu.engines.cpu import CpuEngine
from tests.helpers import QUICK, blobs, emulated_gpu


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := diagnosis.cupy_problem()):
        pytest.skip(f"needs a GPU: {problem.cause}")


@pytest.fixture
def cpu():
    with CpuEngine(2) as engine:
        yield engine


@pytest.fixture(params=["cpu", "emulated", pytest.param("cupy", marks=pytest.mark.gpu)])
def engine(request):
    """Each way of running a kernel."""
    if request.param == "emulated":
        with emulated_gpu(), open_engine("cupy", 2) as engine:
            yield engine
    else:
        with open_engine(request.param, 2) as engine:
            yield engine


@pytest.fixture(scope="session")
def result():
    return starfold.recover(blobs()[0], config=QUICK, engine="cpu")
