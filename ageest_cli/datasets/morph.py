"""MORPH-II: `070081_2F36.JPG` is photo 2 of person 070081, a woman of 36."""

from ageest_cli.datasets.dataset import labelled_by_file_name

DATASET = labelled_by_file_name(
    "morph",
    terms="under its own licence agreement",
    pattern=r"(?P<subject>\d+)_\d{1,2}(?P<gender>[MF])(?P<age>\d\d)",
    example="070081_2F36.JPG",
)
