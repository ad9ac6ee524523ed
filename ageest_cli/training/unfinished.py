"""Where a run keeps its unfinished work: a file for `train`, and a folder of folds for `eval`."""

from pathlib import Path

from ageest_cli.errors import UsageError
from ageest_cli.streams import is_regular_output


def state_beside(output: Path | None, resume: bool) -> Path | None:
    """The place for a run that writes `output`, if that is a regular file."""
    if not output or not is_regular_output(output):
        if resume:
            raise UsageError("--resume needs an output file, beside which the state is kept.")
        return None
    state = output.with_name(f"{output.name}.state")
    if holds_work(state) and not resume:
        raise UsageError(f"{state} holds an unfinished run; pass --resume, or delete it.")
    return state


def holds_work(state: Path) -> bool:
    return state.is_file() or any(state.glob("[0-9]*"))
