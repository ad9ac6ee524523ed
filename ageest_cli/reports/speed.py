"""`bench`'s figures as tables."""

from collections.abc import Iterator
from typing import Any

from ageest_cli.reports.table import Table


def format_speed(figures: dict[str, Any]) -> str:
    machine = (
        "{cpu}, {cores} cores, {system}, Python {python}, onnxruntime {onnxruntime} on {provider}"
    )
    tables = (table.text() for table in _tables(figures))
    return "\n\n".join([machine.format(**figures["hardware"]), *tables])


def _tables(figures: dict[str, Any]) -> Iterator[Table]:
    models = figures["models"]
    yield Table(
        "Age model, one face on one thread",
        ("model", "input", "file MB", "parameters", "multiply-adds", "p50 ms", "p95 ms"),
        [
            (
                model["name"],
                str(model["input_size"]),
                f"{model['file_bytes'] / 1e6:.1f}",
                f"{model['parameters']:,}",
                f"{model['multiply_adds']:,}",
                *_milliseconds(model["latency_ms"]),
            )
            for model in models
        ],
    )
    yield Table(
        "Age model, faces a second",
        ("threads, batch", *(model["name"] for model in models)),
        [
            (
                "{threads}, {batch}".format(**runs[0]),
                *(f"{run['faces_per_second']:,.1f}" for run in runs),
            )
            for runs in zip(*(model["throughput"] for model in models), strict=True)
        ],
    )
    if photos := figures.get("photos"):
        yield Table(
            "A photo on one thread (photos: {count:,}, faces: {faces:,})".format(**photos),
            ("stage", "p50 ms", "p95 ms"),
            [(stage, *_milliseconds(times)) for stage, times in photos["stages_ms"].items()],
        )
        yield Table(
            "Photos a second",
            ("threads", "photos"),
            [(str(r["threads"]), f"{r['photos_per_second']:,.1f}") for r in photos["throughput"]],
        )
        yield Table(
            "A new `ageest predict` process on one photo",
            ("", ""),
            [
                ("seconds", f"{figures['start_up']['seconds']:.2f}"),
                ("peak memory, MB", f"{figures['start_up']['peak_memory_mb']:.0f}"),
            ],
        )


def _milliseconds(times: dict[str, float]) -> tuple[str, str]:
    return f"{times['p50']:.2f}", f"{times['p95']:.2f}"
