"""Name an option in a message as its reader would write it: as an argument, or as a flag."""

from collections.abc import Mapping
from contextvars import ContextVar
from types import MappingProxyType

FLAGS: ContextVar[Mapping[str, str]] = ContextVar("flags", default=MappingProxyType({}))
"""While the command runs, the flag of each argument."""


def argument(name: str) -> str:
    """An argument's name, such as ``y_pred`` or ``--pred``."""
    return FLAGS.get().get(name, name)


def option(name: str, value: object = None) -> str:
    """An option to pass, such as ``rows='own'`` or ``--rows own``."""
    if name in FLAGS.get():
        return argument(name) + ("" if value is None else f" {value}")
    return f"{name}=" + ("" if value is None else repr(value))


def metric_option(metric: str, in_python: str, on_command_line: str) -> str:
    """An option of a metric, which the command takes after the metric's name."""
    return advice(in_python, f"--metric {metric}:{on_command_line}")


def advice(in_python: str, on_command_line: str) -> str:
    """The one of two wordings that the reader can act on."""
    return on_command_line if FLAGS.get() else in_python
