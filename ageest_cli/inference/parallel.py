"""One function over a stream of items on several cores, in order and in bounded memory."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

from ageest_cli.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGEST_CHUNK = 8
_CHUNKS_AHEAD = 4  # for each worker, so that one slow photo doesn't idle the rest
_inherited_work: Callable[[Any], Any]


def map_in_order(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int, *, fork: bool = True
) -> Iterator[Result]:
    """`map(work, items)`. With `fork`, on Linux, workers are processes, which no GIL holds back.

    A forked worker inherits `work`, whose onnxruntime sessions must be single-threaded CPU ones.
    """
    return map_chunks(lambda chunk: list(map(work, chunk)), items, workers, fork=fork)


def map_chunks(
    work: Callable[[list[Item]], list[Result]],
    items: Iterable[Item],
    workers: int,
    *,
    fork: bool = True,
) -> Iterator[Result]:
    """`map_in_order` for work that takes a few items at once, and gives a result for each."""
    items = iter(items)
    first = list(islice(items, workers * _LARGEST_CHUNK * _CHUNKS_AHEAD))
    items, workers = chain(first, items), min(workers, len(first))
    size = max(1, len(first) // max(1, workers * _CHUNKS_AHEAD))
    chunks = iter(lambda: list(islice(items, size)), [])
    if workers <= 1:
        yield from chain.from_iterable(map(work, chunks))
        return
    pool: Executor
    if fork and sys.platform == "linux":
        pool, work = _forked_pool(work, workers), _run_inherited
    else:
        pool = ThreadPoolExecutor(workers)
    pending: deque[Future[list[Result]]] = deque()
    try:
        for chunk in chunks:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                pending.append(pool.submit(work, chunk))  # workers touch no other thread's locks
            if len(pending) >= workers * _CHUNKS_AHEAD:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    except BrokenExecutor as error:
        raise UserError(
            "A worker was killed, most likely for lack of memory; try fewer --threads."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _forked_pool(work: Callable[[Any], Any], workers: int) -> Executor:
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("fork")
    return ProcessPoolExecutor(workers, context, _become_worker, (work,))


def _run_inherited(chunk: list[Any]) -> list[Any]:
    return _inherited_work(chunk)


def _become_worker(work: Callable[[Any], Any]) -> None:
    global _inherited_work
    _inherited_work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent winds the pool down
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
