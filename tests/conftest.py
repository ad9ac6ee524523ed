"""Fixtures for every test: the real command, the demo photo, and real data where it is at hand."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from matplotlib.cbook import get_sample_data

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # tests share the cores, so torch's threads mustn't spin

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def ageest():
    """Run the command. The result's `stdout` is bytes and `stderr` is text; `code` is asserted."""

    def run(*arguments, stdin=b"", code=0, **options):
        command = [sys.executable, "-m", "ageest_cli", *map(str, arguments)]
        result = subprocess.run(command, input=stdin, capture_output=True, timeout=600, **options)
        result.stderr = result.stderr.decode()
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == code, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def demo_photo():
    return Path(get_sample_data("grace_hopper.jpg", asfileobj=False))


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets; tests that take it are skipped without it."""
    folder = Path(os.environ.get("AGEEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real data: set AGEEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def fgnet(ageest, data, tmp_path_factory):
    """All of FG-NET as a manifest with crops."""
    manifest = tmp_path_factory.mktemp("fgnet") / "fgnet.parquet"
    ageest("detect-align", "-o", manifest, stdin=ageest("ingest", data / "fgnet").stdout)
    return manifest
