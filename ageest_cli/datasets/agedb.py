"""AgeDB: `0_MariaCallas_35_f.jpg` is photo 0, of Maria Callas at 35."""

from ageest_cli.datasets.dataset import labelled_by_file_name

DATASET = labelled_by_file_name(
    "agedb",
    terms="non-commercial research only",
    pattern=r"\d+_(?P<subject>.+)_(?P<age>\d{1,3})_(?P<gender>[mf])",
    example="0_MariaCallas_35_f.jpg",
)
