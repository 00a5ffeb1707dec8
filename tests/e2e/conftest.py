import tempfile
from pathlib import Path

import pytest
from harness import Trainprof


@pytest.fixture
def trainprof(tmp_path):
    # Not under tmp_path: a socket's path is limited to 107 bytes.
    with tempfile.TemporaryDirectory(prefix="tp", dir="/tmp") as runtime:
        driver = Trainprof(tmp_path, Path(runtime))
        yield driver
        driver.close()
