"""A live source, read by a thread of its own so that only its newest frame is ever handed on."""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from ageest_cli.errors import UsageError, UserError
from ageest_cli.inference.tracking import Frame
from ageest_cli.inference.video import av, upright, video_stream

DEFAULT_TIMEOUT = 5.0

# By default FFmpeg studies a stream for seconds, or a megabyte, before it gives the first frame.
_QUICK_START = {"analyzeduration": "200000", "fpsprobesize": "0", "formatprobesize": "16384"}


class Camera:
    """A Video4Linux device or its number, a named pipe, `-` for standard input, or a stream's URL.

    Iterating gives frames until `stop`, and raises UserError if the source stalls or ends.
    """

    def __init__(
        self,
        device: str | int | Path,
        *,
        size: str | None = None,
        rate: float | None = None,
        options: Mapping[str, str] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        if size is not None and not re.fullmatch(r"[1-9]\d*x[1-9]\d*", size):
            raise UsageError(f"The camera's size can't be {size}; write it like 1280x720.")
        self._address, self._format, self.name = _locate(str(device))
        asked = {"video_size": size, "framerate": rate}
        self._options = _QUICK_START | {key: str(value) for key, value in asked.items() if value}
        self._options |= options or {}
        self._timeout = timeout
        self._changed = threading.Condition()
        self._newest: tuple[int, float, av.VideoFrame] | None = None
        self._failure: Exception | None = None
        self._stopped = False
        self.dropped = 0

    def stop(self) -> None:
        """End the iteration without an error. Safe in a signal handler or another thread."""
        with self._changed:
            self._stopped = True
            self._changed.notify()

    def __iter__(self) -> Iterator[Frame]:
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        try:
            while newest := self._take():
                number, seconds, frame = newest
                yield Frame(number, seconds, upright(frame))
        finally:
            self.stop()
            reader.join(0.5)  # a stalled one can't be woken, and is left behind

    def _take(self) -> tuple[int, float, av.VideoFrame] | None:
        with self._changed:
            if not self._changed.wait_for(
                lambda: self._newest or self._failure or self._stopped, self._timeout
            ):
                raise UserError(
                    f"{self.name} sent no frame for {self._timeout:g} s; check its cable and "
                    "power, or raise --camera-timeout."
                )
            if self._stopped:
                return None
            if self._failure and not self._newest:
                raise self._failure
            newest, self._newest = self._newest, None
            return newest

    def _read(self) -> None:
        failure: Exception = UserError(f"{self.name} has stopped sending; connect it again.")
        try:
            start = None
            for number, frame in enumerate(self._decode()):
                start = start or time.monotonic()
                with self._changed:
                    if self._stopped:
                        break
                    self.dropped += self._newest is not None
                    self._newest = number, time.monotonic() - start, frame
                    self._changed.notify()
        except av.FFmpegError as error:
            failure = UserError(
                f"{self.name} can't be read ({error.strerror}); check that it is connected, "
                "not in use, and has this size and rate."
            )
        except Exception as error:  # raised again in the caller's thread
            failure = error
        with self._changed:
            self._failure = failure
            self._changed.notify()

    def _decode(self) -> Iterator[av.VideoFrame]:
        with av.open(self._address, "r", self._format, self._options) as container:
            stream = video_stream(container, self.name)
            for packet in container.demux(stream):
                try:
                    yield from stream.decode(packet)
                except av.InvalidDataError:  # cameras garble a frame now and then
                    continue


def _locate(device: str) -> tuple[str, str | None, str]:
    """What FFmpeg opens, its format where that can't be probed, and what messages call it."""
    if device == "-":
        return "pipe:0", None, "standard input"
    if "://" in device:
        return device, None, re.sub(r"(?<=://).*@|\?.*", "", device)  # without its password
    path = Path(f"/dev/video{device}" if device.isdecimal() else device).absolute()
    if not path.exists():
        raise UserError(f"There is no camera at {path}; connect it, and see `ls /dev/video*`.")
    if not (path.is_fifo() or path.is_char_device()):
        raise UsageError(f"{path} is not a camera or a pipe; name a video without --camera.")
    return str(path), "v4l2" if path.is_char_device() else None, str(path)
