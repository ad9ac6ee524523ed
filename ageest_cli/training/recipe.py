"""Recipes: every setting of a training run, from TOML files and options."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from ageest_cli.errors import UsageError, UserError

RECIPE_FOLDER = Path(__file__).parent / "recipes"
NAMED_STARTS = ("random", "imagenet", "bundled")

Settings = dict[str, Any]
Count = Annotated[int, 1, 10**9]
Share = Annotated[float, 0, 0.9]
Amount = Annotated[float, 0, 1e6]


@dataclass(frozen=True)
class Recipe:
    """docs/training.md explains each key."""

    description: str = ""
    init: str = "bundled"

    # The net. None takes the value of the starting checkpoint, or else the backbone's own.
    backbone: str | None = None
    head: str | None = None
    dense: tuple[Annotated[int, 1, 65536], ...] | None = None
    dropout: Share | None = None
    feature_dropout: Share | None = None
    input_size: Annotated[int, 32, 1024] | None = None
    framing: Literal["landmarks", "box"] | None = None
    span: Annotated[float, 0.1, 4.8] | None = None
    normalisation: Literal["backbone", "per_image"] | None = None
    estimate: Literal["mean", "median"] | None = None

    # What is learned, and from which pictures.
    freeze: Literal["none", "norms", "stem", "trunk"] = "none"
    views: Annotated[int, 1, 256] = 12
    augmentation: Literal["none", "paper", "light", "strong"] = "strong"
    small_start: Share = 0.0

    # The schedule.
    epochs: Annotated[int, 0, 10**6] = 15
    max_steps: Count | None = None
    batch_size: Annotated[int, 2, 65536] = 64
    optimiser: Literal["adamw", "sgd"] = "adamw"
    learning_rate: Amount = 1e-3
    trunk_rate: Amount = 1.0
    weight_decay: Amount = 0.05
    schedule: Literal["cosine", "plateau", "step"] = "cosine"
    patience: Count = 5
    step_every: Count = 10_000
    stop_after: Count | None = None
    validation: Share = 0.1
    keep: Literal["best", "last"] = "best"

    # The loss.
    mu: tuple[Amount, Amount, Amount, Amount] = (0.1, 200.0, 10.0, 10.0)
    label_widening: Amount = 0.0
    imbalance: Literal["none", "oversample", "undersample", "weights", "focal", "prior"] = "none"
    source_column: str = "dataset"
    source_weights: dict[str, Amount] = field(default_factory=dict)
    age_odds: tuple[tuple[Amount, Amount], ...] = ()

    # Distillation.
    teacher: str | None = None
    teacher_weight: Amount = 10.0
    feature_weight: Amount = 8.0

    half_precision: bool | None = None  # None is as the starting checkpoint has it

    @property
    def checkpoints(self) -> list[Path]:
        """The user's files that a run reads."""
        return [
            Path(name) for name in (self.init, self.teacher) if name and name not in NAMED_STARTS
        ]


_FINE_TUNING: Settings = {"freeze": "norms", "learning_rate": 3e-4, "trunk_rate": 0.5}
_FROZEN_TRUNK: Settings = {
    "augmentation": "light",
    "epochs": 40,
    "feature_dropout": 0.3,
    "validation": 0.06,
    "learning_rate": 1e-3,
    "keep": "last",
}
# A top that already knows ages learns the new faces by heart sooner than a new one does.
_FROZEN_FINE_TUNING: Settings = {"epochs": 20, "feature_dropout": 0.5, "label_widening": 0.12}


def resolve(name: str | None, options: Settings, *, many_folds: bool = False) -> Recipe:
    """An option beats the recipe, and the recipe beats the defaults, which suit the start."""
    chosen = (read_recipe(name) if name else {}) | _checked(options, "The options")
    init = chosen.setdefault("init", "imagenet" if "backbone" in chosen else "bundled")
    if init == "imagenet" and "backbone" in chosen and not _has_weights(chosen["backbone"]):
        init = chosen["init"] = "random"
    fine_tunes = init not in ("random", "imagenet")
    defaults = dict(_FINE_TUNING) if fine_tunes else {}
    if many_folds and init != "random":
        defaults["freeze"] = "trunk"
    if (defaults | chosen).get("freeze") == "trunk":
        defaults |= _FROZEN_TRUNK | (_FROZEN_FINE_TUNING if fine_tunes else {})
    return Recipe(**defaults | chosen)


def _has_weights(backbone: str) -> bool:
    from ageest_cli.models.backbones import find_backbone  # torch, which listing recipes can spare

    return find_backbone(backbone).pretrained_on is not None


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPE_FOLDER.glob("*.toml"))


def read_recipe(name: str, folder: Path = Path(), extended: tuple[Path, ...] = ()) -> Settings:
    """The keys of a built-in recipe or a TOML file, on top of the recipe that it `extends`."""
    path = RECIPE_FOLDER / f"{name}.toml" if name in recipe_names() else folder / name
    if not path.is_file():
        raise UsageError(f"There is no recipe {name}; name a TOML file or see `ageest recipes`.")
    if path.resolve() in extended:
        raise UserError(f"{path} extends itself; mend its `extends`.")
    try:
        keys = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{path} is not TOML in UTF-8 ({error}); mend it.") from error
    base = keys.pop("extends", None)
    settings = _checked(keys, str(path))
    for key in ("init", "teacher"):
        if key in settings and settings[key] not in NAMED_STARTS:
            settings[key] = str(path.parent / settings[key])
    if base is None:
        return settings
    return read_recipe(str(base), path.parent, (*extended, path.resolve())) | settings


def as_toml(settings: Settings) -> list[str]:
    """A line for each key. JSON spells every value as TOML does, given `=` in its tables."""
    return [
        f"{key} = {json.dumps(value, separators=(', ', ' = '))}" for key, value in settings.items()
    ]


def parse_setting(text: str) -> tuple[str, Any]:
    """`KEY=VALUE` as typed on a command line: the value is TOML, or else plain text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise UsageError(f"--set {text} has no value; write it as KEY=VALUE.")
    try:
        return key.replace("-", "_"), tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        return key.replace("-", "_"), value


def _checked(keys: Mapping[str, Any], source: str) -> Settings:
    kinds = get_type_hints(Recipe, include_extras=True)
    settings = {}
    for key, value in keys.items():
        if key not in kinds:
            close = get_close_matches(key, kinds, 1)
            advice = f"did you mean {close[0]}?" if close else "docs/training.md lists the keys."
            raise UsageError(f"{source}: there is no key {key}; {advice}")
        try:
            settings[key] = _as_kind(value, kinds[key])
        except ValueError as error:
            raise UsageError(f"{source}: {key} = {value!r} is wrong; give {error}.") from error
    return settings


def _as_kind(value: Any, kind: Any) -> Any:
    """`value` as the annotation `kind`, or a ValueError that says what was expected."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return _as_kind(value, arguments[0])
    if origin is Annotated:
        number, lowest, highest = _as_kind(value, arguments[0]), *arguments[1:]
        _expect(lowest <= number <= highest, f"a number from {lowest:,} to {highest:,}")
        return number
    if origin is Literal:
        _expect(value in arguments, "one of " + ", ".join(arguments))
        return value
    if origin is tuple:
        any_length = arguments[-1] is ...
        fits = isinstance(value, list | tuple) and (any_length or len(value) == len(arguments))
        _expect(fits, "a list in brackets" if any_length else f"a list of {len(arguments)}")
        return tuple(_as_kind(item, arguments[0]) for item in value)
    if origin is dict:
        _expect(isinstance(value, dict), "a table such as {name = 2}")
        return {name: _as_kind(item, arguments[1]) for name, item in value.items()}
    names = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
    _expect(type(value) is kind or (kind is float and type(value) is int), names[kind])
    return kind(value)


def _expect(holds: bool, expected: str) -> None:
    if not holds:
        raise ValueError(expected)
