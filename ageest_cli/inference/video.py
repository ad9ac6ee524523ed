"""Video files as upright frames with their times, through PyAV."""

import os
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from ageest_cli.errors import UnreadablePhotoError, UserError
from ageest_cli.inference.sources import readable
from ageest_cli.inference.tracking import Frame
from ageest_cli.streams import input_name

try:
    import av
except ModuleNotFoundError as error:
    raise UserError("Video needs PyAV, which is not installed; run `pip install av`.") from error

_USUAL_RATE = 25  # FFmpeg's own, for a stream that has no times
_SLACK_SECONDS = 1.0


def read_video(path: str | os.PathLike[str], threads: int = 1) -> Iterator[Frame]:
    """Every frame, timed from the first. A damaged file gives what it can, and then raises."""
    name = input_name(Path(path))
    try:
        # An absolute path can't be taken for a URL.
        with av.open(str(readable(Path(path)).absolute())) as container:
            yield from _frames(container, name, threads)
    except OSError as error:
        raise UnreadablePhotoError(
            f"{name} can't be read ({error.strerror}); check the path."
        ) from error
    except av.FFmpegError as error:
        raise _damaged(name, error.strerror) from error


def video_stream(container: av.container.InputContainer, name: str) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise UnreadablePhotoError(f"{name} has no picture that can be decoded; use H.264 video.")
    return stream


def upright(frame: av.VideoFrame, pixel_aspect: float = 1) -> Image.Image:
    """The frame as a player shows it."""
    width = max(1, round(frame.width * pixel_aspect))
    plane = frame.reformat(width, format="rgb0", threads=1).planes[0]
    size, pixels = (plane.width, plane.height), memoryview(plane)
    image = Image.frombytes("RGB", size, pixels, "raw", "RGBX", plane.line_size)
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def _frames(container: av.container.InputContainer, name: str, threads: int) -> Iterator[Frame]:
    stream = video_stream(container, name)
    stream.cctx.thread_count, stream.cctx.thread_type = threads, "AUTO"
    rate, aspect = float(stream.guessed_rate or _USUAL_RATE), float(stream.sample_aspect_ratio or 1)
    number, damaged, reached, start = 0, 0, 0.0, None
    for packet in container.demux():  # of every stream, since the duration is that of the longest
        if packet.pts is not None and packet.time_base:
            reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream_index != stream.index:
            continue
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            damaged += 1
            continue
        for frame in frames:
            time = number / rate if frame.time is None else frame.time
            start = time if start is None else start
            yield Frame(number, time - start, upright(frame, aspect))
            number += 1
    duration = (container.duration or 0) / av.time_base
    if reached and reached < duration - _SLACK_SECONDS:
        raise _damaged(name, f"it ends at {reached:.1f} of {duration:.1f} s")
    if damaged or not number:
        raise _damaged(name, f"{number:,} of {number + damaged:,} frames could be decoded")


def _damaged(name: str, cause: str | None) -> UnreadablePhotoError:
    return UnreadablePhotoError(f"{name} is damaged or cut off ({cause}); copy it again.")
