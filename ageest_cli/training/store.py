"""Arrays that are worked out once, and then read from disk through a memory map."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from ageest_cli.streams import open_output, scratch_folder
from ageest_cli.training.job import Job


def stored(
    name: str,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    parts: Callable[[], Iterable[NDArray]],
    job: Job,
) -> Tensor:
    """The array that `parts` gives piece by piece; on the job's GPU if it fits there with ease."""
    folder = job.cache or scratch_folder()
    folder.mkdir(parents=True, exist_ok=True)
    path, size = folder / name, math.prod(shape) * np.dtype(dtype).itemsize
    if not path.exists() or path.stat().st_size != size:
        with open_output(path) as file:
            for part in parts():
                file.write(np.ascontiguousarray(part, dtype).data)
    array = torch.from_numpy(np.memmap(path, dtype, "c", shape=shape))
    fits = job.device.type == "cuda" and size < torch.cuda.mem_get_info()[0] / 2
    return array.to(job.device) if fits else array


def take(array: Tensor, rows: Tensor, device: torch.device) -> Tensor:
    """Rows of an array that may lie on either device, without waiting for the GPU."""
    chosen = array.index_select(0, rows.to(array.device, non_blocking=True))
    return chosen.to(device, non_blocking=True)
