// Spans and metrics for reads and loads. They carry no id, key, value or error message.

import * as api from "@opentelemetry/api";
import type { Telemetry } from "./options.js";

const SCOPE = "redis-guard";
const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];

/** The global ones by default. */
export interface Providers {
  tracerProvider?: api.TracerProvider;
  meterProvider?: api.MeterProvider;
}

/** For a Guard's `telemetry`. */
export function openTelemetry({ tracerProvider, meterProvider }: Providers = {}): Telemetry {
  const tracer = (tracerProvider ?? api.trace).getTracer(SCOPE);
  let known: ReturnType<typeof instrumentsOf> | undefined;
  /** Unlike a tracer, a meter does not follow an SDK that is started after it was made. */
  const instruments = () => {
    const provider = meterProvider ?? api.metrics.getMeterProvider();
    return known?.provider === provider ? known : (known = instrumentsOf(provider));
  };

  const inSpan = <R>(
    name: string,
    cache: string,
    work: () => Promise<R>,
    outcomeOf: (result: R) => string,
    onEnd: (outcome: string) => void,
  ) =>
    tracer.startActiveSpan(name, { attributes: { cache } }, async (span) => {
      let outcome = "error";
      try {
        const result = await work();
        outcome = outcomeOf(result);
        return result;
      } catch (error) {
        span.setStatus({ code: api.SpanStatusCode.ERROR });
        throw error;
      } finally {
        span.setAttribute("outcome", outcome).end();
        onEnd(outcome);
      }
    });

  return {
    read(cache, ids, read) {
      const count = (outcome: string, reads = 1) =>
        instruments().reads.add(reads, { cache, outcome });
      const outcomeOf = (outcomes: { status: string }[]) => {
        const names = outcomes.map(({ status }) => status.toLowerCase());
        names.forEach((name) => count(name));
        return new Set(names).size === 1 ? names[0]! : "mixed";
      };
      const onEnd = (outcome: string) => outcome === "error" && count(outcome, ids);
      return inSpan("redis.guard.read", cache, read, outcomeOf, onEnd);
    },
    load(cache, load) {
      const start = performance.now();
      const onEnd = (outcome: string) =>
        instruments().loads.record((performance.now() - start) / 1000, { cache, outcome });
      return inSpan("redis.guard.load", cache, load, () => "loaded", onEnd);
    },
  };
}

function instrumentsOf(provider: api.MeterProvider) {
  const meter = provider.getMeter(SCOPE);
  return {
    provider,
    reads: meter.createCounter("redis.guard.reads", { description: "Reads, one for each id" }),
    loads: meter.createHistogram("redis.guard.loads", {
      description: "Time in loaders",
      unit: "s",
      advice: { explicitBucketBoundaries: SECONDS },
    }),
  };
}
