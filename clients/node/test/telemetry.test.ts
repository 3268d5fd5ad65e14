// Spans and metrics, through OpenTelemetry's own SDK.

import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { context, metrics, SpanStatusCode, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { type Histogram, MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import * as sdk from "@opentelemetry/sdk-trace-base";
import { openTelemetry } from "redis-guard/opentelemetry";
import { ioError, never, setUp } from "./support/service.js";

class Reader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

test("reads and loads have spans and metrics, with no id, value or message", async (t) => {
  const { open } = await setUp(t, "single", "ioredis");
  const { guard } = await open({}, { telemetry: openTelemetry(), localCache: 10 });
  // After the Guard, as in an application that starts its SDK late.
  const [exporter, reader] = [new sdk.InMemorySpanExporter(), new Reader()];
  const spanProcessors = [new sdk.SimpleSpanProcessor(exporter)];
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  trace.setGlobalTracerProvider(new sdk.BasicTracerProvider({ spanProcessors }));
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));

  const orders = guard.cache<string>("order:");
  const query = () => trace.getTracer("db").startActiveSpan("query", (it) => (it.end(), "secret"));
  await orders.get("secret-1", query);
  assert.equal(await orders.get("secret-1", never), "secret");
  await orders.getMany(["secret-1", "secret-2"], () => []);
  await assert.rejects(orders.get("secret-3", () => Promise.reject(ioError("secret"))));

  const spans = exporter.getFinishedSpans();
  const nameOf = (id?: string) => spans.find((it) => it.spanContext().spanId === id)?.name;
  const [read, load] = ["redis.guard.read", "redis.guard.load"];
  const of = (outcome: string) => ({ cache: "order:", outcome });
  assert.deepEqual(
    spans.map((it) => [it.name, nameOf(it.parentSpanContext?.spanId), it.attributes]),
    [
      ["query", load, {}],
      [load, read, of("loaded")],
      [read, undefined, of("loaded")],
      [read, undefined, of("hit")],
      [load, read, of("loaded")],
      [read, undefined, of("mixed")],
      [load, read, of("error")],
      [read, undefined, of("error")],
    ],
  );
  assert.equal(spans.at(-1)?.status.code, SpanStatusCode.ERROR);
  const told = spans.map(({ status, events }) => [status, events]);
  assert.doesNotMatch(inspect(told, { depth: 9 }), /secret/);

  const { scopeMetrics } = (await reader.collect()).resourceMetrics;
  const points = scopeMetrics[0]!.metrics.flatMap(({ descriptor, dataPoints }) =>
    dataPoints.map(({ attributes, value }) => [
      `${descriptor.name} ${descriptor.unit}`.trim(),
      attributes,
      (value as Histogram).count ?? value,
    ]),
  );
  assert.deepEqual(points, [
    ["redis.guard.reads", of("loaded"), 1],
    ["redis.guard.reads", of("hit"), 2],
    ["redis.guard.reads", of("null"), 1],
    ["redis.guard.reads", of("error"), 1],
    ["redis.guard.loads s", of("loaded"), 2],
    ["redis.guard.loads s", of("error"), 1],
  ]);
});
