"""A child process for the parsers that a damaged file can crash: scipy's and fastexcel's."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import TypeVar

from ageest_cli.errors import UserError

Result = TypeVar("Result")

MEMORY_LIMIT = 4 * 2**30
# On a machine with many cores, the buffers of idle threads would use up the limit.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}


def parse_isolated(parse: Callable[[Path], Result], file: Path, failure: str) -> Result:
    """`parse(file)`, or the sentence `failure` if that raises, crashes or eats the memory."""
    file.open("rb").close()  # a file that may not be read is not a damaged one
    # Not multiprocessing: polars hangs after a fork, and spawning reruns the caller's script.
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__, f"{parse.__module__}:{parse.__name__}", file],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **_ONE_THREAD},
    )
    if child.returncode:
        raise UserError(failure)
    return pickle.loads(child.stdout)  # written just below, so not a user's pickle


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if not 0 <= soft <= MEMORY_LIMIT:
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, hard))
    pickle.dump(resolve_name(sys.argv[1])(Path(sys.argv[2])), sys.stdout.buffer)
