"""OpenTelemetry, in a process of its own, since a provider is set for good."""

import json
import os
import subprocess
import sys

import pytest

pytest.importorskip("opentelemetry.sdk")

PROGRAM = """
import contextlib, json, sys
import redis_guard

orders = redis_guard.Guard.in_memory().cache("order:")
orders.get("early", str)

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

orders.get("early", str)
assert redis_guard._telemetry._telemetry is None
spans, reader, tracers = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
tracers.add_span_processor(SimpleSpanProcessor(spans))
trace.set_tracer_provider(tracers)
metrics.set_meter_provider(MeterProvider([reader]))

orders.get("hidden1", str)
orders.get_many(["hidden1", "hidden2"], lambda ids: {})
with contextlib.suppress(KeyError):
    orders.get("hidden3", {}.__getitem__)

from django.conf import settings
settings.configure(CACHES={"default": {"BACKEND": "redis_guard.django.GuardCache", "LOCATION": sys.argv[1]}})
from django.core.cache import cache
cache.get("hidden"), cache.get_or_set("hidden", "hidden"), cache.get("hidden")

print(json.dumps({
    "spans": [json.loads(it.to_json()) for it in spans.get_finished_spans()],
    "metrics": json.loads(reader.get_metrics_data().to_json()),
}))
"""


def test_reads_and_loads_have_spans_and_metrics_with_no_id_in_them(server):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", PROGRAM, server.url]
    output = subprocess.check_output(command, env=environment, text=True)
    assert "hidden" not in output
    spans, metrics = json.loads(output).values()

    def words(name, attributes):
        return " ".join(
            [name.removeprefix("redis.guard."), attributes["cache"], attributes["outcome"]]
        )

    assert [words(it["name"], it["attributes"]) for it in spans] == [
        *("load order: loaded", "read order: loaded", "load order: null", "read order: mixed"),
        *("load order: error", "read order: error"),
        *("read : miss", "load : loaded", "read : loaded", "read : hit"),
    ]
    assert spans[0]["parent_id"] == spans[1]["context"]["span_id"]
    assert [it["status"]["status_code"] for it in spans[3:6]] == ["UNSET", "ERROR", "ERROR"]
    (scope,) = metrics["resource_metrics"][0]["scope_metrics"]
    loads, reads = sorted(scope["metrics"], key=lambda it: it["name"])
    assert (reads["name"], loads["name"], loads["unit"]) == (
        "redis.guard.reads",
        "redis.guard.loads",
        "s",
    )
    counted = {words("", it["attributes"]): it["value"] for it in reads["data"]["data_points"]}
    outcomes = [" order: loaded", " order: hit", " order: null", " order: error"]
    assert counted == dict.fromkeys([*outcomes, " : miss", " : loaded", " : hit"], 1)
    assert sum(it["count"] for it in loads["data"]["data_points"]) == 4
