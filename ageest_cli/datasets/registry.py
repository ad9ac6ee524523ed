"""The data sets that `ingest` knows, in the order in which their layouts are tried."""

from ageest_cli.datasets import all_age_faces, fairface, fgnet, utkface

DATASETS = {
    dataset.name: dataset
    for dataset in (
        fairface.DATASET,
        fgnet.DATASET,
        all_age_faces.DATASET,
        utkface.DATASET,
    )
}
TERMS = {name: dataset.terms for name, dataset in DATASETS.items()} | dict.fromkeys(
    ("imdb", "wiki"), "academic research only"
)
