"""The registry of heads."""

from collections.abc import Callable

from ageest_cli.errors import UsageError
from ageest_cli.models.heads.groups import GroupsHead
from ageest_cli.models.heads.head import Head
from ageest_cli.models.heads.hybrid import HybridHead
from ageest_cli.models.heads.regression import RegressionHead
from ageest_cli.models.heads.soft import SoftHead

HEADS: dict[str, Callable[[int], Head]] = {
    "groups": GroupsHead,
    "regression": RegressionHead,
    "soft": SoftHead,
    "hybrid": HybridHead,
}


def build_head(name: str, width: int) -> Head:
    if name not in HEADS:
        raise UsageError(f"There is no head {name!r}; use one of {', '.join(HEADS)}.")
    return HEADS[name](width)
