// Package redisguardotel gives OpenTelemetry spans and metrics for reads and loads. They name the cache
// and the outcome, and hold no id, value or error message.
package redisguardotel

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/redisguard"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

const (
	scope      = "redis-guard"
	cacheKey   = attribute.Key("cache")
	outcomeKey = attribute.Key("outcome")
	failed     = "error"
)

// In seconds. The SDK's own are made for milliseconds.
var loadBuckets = []float64{0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30}

// Options name the providers. Each is the global one unless it is set.
type Options struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

type observer struct {
	tracer trace.Tracer
	reads  metric.Int64Counter
	loads  metric.Float64Histogram
}

// New makes an observer for [redisguard.Options].
func New(options Options) redisguard.Observer {
	if options.TracerProvider == nil {
		options.TracerProvider = otel.GetTracerProvider()
	}
	if options.MeterProvider == nil {
		options.MeterProvider = otel.GetMeterProvider()
	}
	meter := options.MeterProvider.Meter(scope)
	reads, readsErr := meter.Int64Counter("redis.guard.reads", metric.WithUnit("{read}"), metric.WithDescription("Ids that were read"))
	loads, loadsErr := meter.Float64Histogram("redis.guard.loads", metric.WithUnit("s"), metric.WithDescription("Calls of a loader"),
		metric.WithExplicitBucketBoundaries(loadBuckets...))
	// An instrument comes back fit for use all the same.
	if err := errors.Join(readsErr, loadsErr); err != nil {
		otel.Handle(err)
	}
	return &observer{options.TracerProvider.Tracer(scope), reads, loads}
}

func (o *observer) Read(ctx context.Context, cache string) (context.Context, func([]redisguard.Status, bool)) {
	ctx, span := o.tracer.Start(ctx, "redis.guard.read", trace.WithAttributes(cacheKey.String(cache)))
	return ctx, func(statuses []redisguard.Status, hasFailed bool) {
		if hasFailed {
			o.reads.Add(ctx, 1, labels(cache, failed))
		}
		var counts [redisguard.Challenge + 1]int64
		for _, status := range statuses {
			counts[status]++
		}
		for status, count := range counts {
			if count > 0 {
				o.reads.Add(ctx, count, labels(cache, nameOf(redisguard.Status(status))))
			}
		}
		end(span, outcomeOf(statuses, hasFailed))
	}
}

func (o *observer) Load(ctx context.Context, cache string) (context.Context, func(bool)) {
	ctx, span := o.tracer.Start(ctx, "redis.guard.load", trace.WithAttributes(cacheKey.String(cache)))
	start := time.Now()
	return ctx, func(hasFailed bool) {
		outcome := outcomeOf([]redisguard.Status{redisguard.Loaded}, hasFailed)
		o.loads.Record(ctx, time.Since(start).Seconds(), labels(cache, outcome))
		end(span, outcome)
	}
}

func end(span trace.Span, outcome string) {
	span.SetAttributes(outcomeKey.String(outcome))
	if outcome == failed {
		span.SetStatus(codes.Error, "")
	}
	span.End()
}

func labels(cache, outcome string) metric.MeasurementOption {
	return metric.WithAttributes(cacheKey.String(cache), outcomeKey.String(outcome))
}

func nameOf(status redisguard.Status) string { return strings.ToLower(status.String()) }

func outcomeOf(statuses []redisguard.Status, hasFailed bool) string {
	switch {
	case hasFailed:
		return failed
	case len(statuses) == 0:
		return "none"
	case slices.Min(statuses) != slices.Max(statuses):
		return "mixed"
	}
	return nameOf(statuses[0])
}
