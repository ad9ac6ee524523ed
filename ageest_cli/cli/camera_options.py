"""`predict`'s options for video and cameras."""

from typing import TYPE_CHECKING, Annotated

import typer

from ageest_cli.errors import UsageError

if TYPE_CHECKING:
    from ageest_cli.inference.camera import Camera

Device = Annotated[
    str | None,
    typer.Option(
        "--camera", metavar="DEVICE", help="A live source: 0, /dev/video0, a pipe, - or a URL."
    ),
]
Size = Annotated[
    str | None, typer.Option(metavar="WxH", help="The frame size to ask the camera for.")
]
Rate = Annotated[
    float | None, typer.Option(min=0.1, help="The frames a second to ask the camera for.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--camera-option",
        metavar="KEY=VALUE",
        help="An FFmpeg input option, such as input_format=mjpeg; repeatable.",
    ),
]
Timeout = Annotated[
    float | None,
    typer.Option(
        min=0.1, max=86400, help="Exit 1 after these seconds without a frame. [default: 5]"
    ),
]
PerTrack = Annotated[
    bool, typer.Option("--per-track", help="For video, a row for each track as it ends.")
]


def open_camera(
    device: str | None,
    size: str | None,
    rate: float | None,
    settings: list[str] | None,
    timeout: float | None,
) -> "Camera | None":
    if device is None:
        if size or rate or settings or timeout:
            raise UsageError("The --camera-... options need --camera; add it, or drop them.")
        return None
    for setting in settings or ():
        if "=" not in setting:
            raise UsageError(f"--camera-option {setting} has no value; write it as KEY=VALUE.")
    from ageest_cli.inference.camera import DEFAULT_TIMEOUT, Camera

    options = dict(setting.split("=", 1) for setting in settings or ())
    return Camera(device, size=size, rate=rate, options=options, timeout=timeout or DEFAULT_TIMEOUT)
