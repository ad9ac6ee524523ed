"""onnxruntime sessions."""

from typing import TypeAlias

import onnxruntime

from ageest_cli.errors import UserError

CPU_PROVIDER = "CPUExecutionProvider"
Session: TypeAlias = onnxruntime.InferenceSession

_FATAL_ONLY = 4  # failures arrive as exceptions as well


def open_session(graph: bytes, name: str, threads: int = 1, provider: str | None = None) -> Session:
    """A session on `provider`, which is onnxruntime's name with or without `ExecutionProvider`."""
    wanted = _full_name(provider) if provider else CPU_PROVIDER
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    # Idle threads that spin would take the cores from the other sessions.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Memory patterns are kept for each input shape, and photos come in endless shapes.
    options.enable_mem_pattern = False
    try:
        session = Session(graph, options, providers=[wanted], enable_fallback=False)
    except Exception as error:  # onnxruntime's errors share no base class
        cause = str(error).rpartition(" : ")[2].strip().partition("\n")[0].rstrip(".")
        raise UserError(f"{name} does not load ({cause}); copy or export it again.") from error
    if wanted not in session.get_providers():
        raise UserError(f"{wanted} is installed but did not start; check its driver and libraries.")
    return session


def _full_name(provider: str) -> str:
    available = onnxruntime.get_available_providers()
    for name in available:
        if provider.lower() in (name.lower(), name.lower().removesuffix("executionprovider")):
            return name
    raise UserError(
        f"This onnxruntime has no provider {provider}; install a build that has it, "
        f"or choose from {', '.join(available)}."
    )
