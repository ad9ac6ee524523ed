"""FG-NET: `001A43a.JPG` is person 001 at 43."""

from ageest_cli.datasets.dataset import labelled_by_file_name

DATASET = labelled_by_file_name(
    "fgnet",
    terms="research use",
    pattern=r"(?P<subject>\d{3})A(?P<age>\d\d)[a-z]?",
    example="001A43a.JPG",
)
