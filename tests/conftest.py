import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["cuda", "mps", "simulated"],
        help="Run the tests that take a device on this one, and no other tests.",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("device"):
        items[:] = [item for item in items if "device" in item.fixturenames]


@pytest.fixture(scope="session")
def device(pytestconfig):
    import torch

    if (name := pytestconfig.getoption("device")) == "simulated":
        from accelerator import DEVICE

        return DEVICE
    return torch.device(name or "cpu")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SHORTCUT_AUDIT_DATA")
    if not folder:
        pytest.skip("needs real images: set SHORTCUT_AUDIT_DATA (see docs/development.md)")
    return Path(folder).resolve()
