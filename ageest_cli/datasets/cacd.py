"""CACD: `45_Harry_Connick_Jr._0002.jpg` is Harry Connick Jr. at 45."""

from ageest_cli.datasets.dataset import labelled_by_file_name

DATASET = labelled_by_file_name(
    "cacd",
    terms="research use",
    pattern=r"(?P<age>\d\d)_(?P<subject>.*[^\W\d_].*)_\d{4}",
    example="45_Harry_Connick_Jr._0002.jpg",
)
