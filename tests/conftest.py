import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SHORTCUT_AUDIT_DATA")
    if not folder:
        pytest.skip("needs real images: set SHORTCUT_AUDIT_DATA (see docs/development.md)")
    return Path(folder).resolve()
