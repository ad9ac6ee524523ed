"""The words that labels use for genders and for the parts of a holdout split."""

from ageest_cli.schema import Split

GENDERS = {"f": "female", "female": "female", "m": "male", "male": "male"}
SPLITS = {
    **dict.fromkeys(("train", "training"), Split.TRAIN.value),
    **dict.fromkeys(("validation", "valid", "val", "dev"), Split.VALIDATION.value),
    **dict.fromkeys(("test", "testing"), Split.TEST.value),
}
# Sets that have only these two lists are tested on "val", by their authors and by others.
TRAIN_AND_VAL = {"train": Split.TRAIN.value, "val": Split.TEST.value}
