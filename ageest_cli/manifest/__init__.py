"""The only code that reads or writes Parquet."""

import os

# polars reads ahead by more row groups the more cores there are, and ours are megabytes of crops.
os.environ.setdefault("POLARS_ROW_GROUP_PREFETCH_SIZE", "4")
