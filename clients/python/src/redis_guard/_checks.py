"""Refuses, where it is given, what the server would refuse later."""

import math
from datetime import timedelta

from .errors import ConfigError
from .values import Duration

CENTURY = 36_500 * 86_400
_LIMITS = {CENTURY: "100 years", 3600: "1 h", 300: "5 min"}


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise ConfigError(complaint)


def count(name: str, value: int, least: int = 1) -> int:
    is_fit = isinstance(value, int) and value >= least
    require(is_fit, f"{name} must be a whole number, {least} or more, not {value!r}")
    return value


def seconds(name: str, time: Duration, *, zero: bool = False, most: int = CENTURY) -> float:
    value = time.total_seconds() if isinstance(time, timedelta) else time
    require(isinstance(value, int | float), f"{name} must be seconds or a timedelta, not {time!r}")
    require(
        value >= 0 if zero else value > 0, f"{name} must be {'0 or more' if zero else 'above 0'}"
    )
    require(value <= most, f"{name} must be at most {_LIMITS[most]}")
    return value


def spell(time: float) -> str:
    """Rounds up, so that a short time does not become none."""
    return f"{max(math.ceil(round(time * 1000, 3)), int(time > 0))}ms"


def argument(
    name: str, time: Duration | None, *, zero: bool = False, most: int = CENTURY
) -> tuple[str, ...]:
    """A duration as a command takes it. None adds nothing."""
    return () if time is None else (spell(seconds(name, time, zero=zero, most=most)),)


def option(
    name: str, time: Duration | None, *, zero: bool = False, most: int = CENTURY
) -> tuple[str, ...]:
    """The same, after its keyword."""
    return () if time is None else (name.upper(), *argument(name, time, zero=zero, most=most))
