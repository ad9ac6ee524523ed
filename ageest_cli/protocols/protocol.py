"""The ways to split a manifest, and their defaults. Light to import, for the command's options."""

from enum import StrEnum

DEFAULT_FOLDS = 5
DEFAULT_SHARE = 0.1


class Protocol(StrEnum):
    LOPO = "lopo"
    KFOLD = "kfold"
    HOLDOUT = "holdout"
    OFFICIAL = "official"
