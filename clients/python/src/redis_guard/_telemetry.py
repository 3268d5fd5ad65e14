"""OpenTelemetry's spans and metrics, once the application has set a provider.

They hold no key, id or value, and so no error's message either.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from time import monotonic
from typing import Any

from ._connection.runtime import T, Work

Outcomes = Callable[[T], Iterable[str]]

_BUCKETS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30]


class Telemetry:
    def __init__(self) -> None:
        from opentelemetry import metrics, trace

        self._tracer, meter = trace.get_tracer("redis_guard"), metrics.get_meter("redis_guard")
        self._error = trace.StatusCode.ERROR
        self._reads = meter.create_counter("redis.guard.reads", "{read}", "Reads, by outcome")
        self._loads = meter.create_histogram(
            "redis.guard.loads",
            "s",
            "Calls of a loader",
            explicit_bucket_boundaries_advisory=_BUCKETS,
        )

    async def observe(self, step: str, cache: str, work: Work[T], outcomes: Outcomes[T]) -> T:
        start, counts = monotonic(), Counter(["error"])
        quiet: Any = {"record_exception": False, "set_status_on_exception": False}
        with self._tracer.start_as_current_span(f"redis.guard.{step}", **quiet) as span:
            try:
                result = await work
                counts = Counter(map(str.lower, outcomes(result)))
                return result
            except Exception:
                span.set_status(self._error)
                raise
            finally:
                labels = {"cache": cache, "outcome": min(counts) if len(counts) == 1 else "mixed"}
                span.set_attributes(labels)
                if step == "load":
                    self._loads.record(monotonic() - start, labels)
                else:
                    for outcome, count in counts.items():
                        self._reads.add(count, {"cache": cache, "outcome": outcome})


_telemetry: Telemetry | None = None
_next_look = 0.0


def _has_provider(name: str, getter: str) -> bool:
    """Until one is set, the API gives a stand-in of its own."""
    get = getattr(sys.modules.get(name), getter, None)
    return get is not None and not type(get()).__module__.startswith(name)


def active() -> Telemetry | None:
    global _telemetry, _next_look
    if _telemetry is None and (monotonic() > _next_look or _has_a_hint()):
        _next_look = monotonic() + 1
        has_tracer = _has_provider("opentelemetry.trace", "get_tracer_provider")
        if has_tracer or _has_provider("opentelemetry.metrics", "get_meter_provider"):
            _telemetry = Telemetry()
    return _telemetry


def _has_a_hint() -> bool:
    """The getters are too slow for each read. Should these names go, a provider is found late."""
    trace = sys.modules.get("opentelemetry.trace")
    metrics = sys.modules.get("opentelemetry.metrics._internal")
    return bool(getattr(trace, "_TRACER_PROVIDER", 0) or getattr(metrics, "_METER_PROVIDER", 0))


def observed(step: str, cache: str, work: Work[T], outcomes: Outcomes[T]) -> Work[T]:
    """`step` is "read" or "load". `outcomes` gives one for each id."""
    telemetry = active()
    return telemetry.observe(step, cache, work, outcomes) if telemetry else work
