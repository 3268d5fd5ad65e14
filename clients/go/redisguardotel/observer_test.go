package redisguardotel_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
	"example.com/redisguard/redisguardotel"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
)

func spell(set attribute.Set) string { return set.Encoded(attribute.DefaultEncoder()) }

func TestReadsAndLoadsGiveSpansAndMetricsWithNoIdsOrValues(t *testing.T) {
	spans, reader := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	client := redis.NewClient(&redis.Options{Addr: servertest.Start(t).Address, ReadTimeout: servertest.Patience})
	defer client.Close()
	guard, err := redisguard.New(t.Context(), client, redisguard.Options{LocalCache: 10, Observer: redisguardotel.New(redisguardotel.Options{
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)),
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
	})})
	servertest.Check(t, err)
	defer guard.Close()
	orders, err := redisguard.NewCache(guard, redisguard.CacheOptions[string, string]{Prefix: "order:"})
	servertest.Check(t, err)

	var inLoader trace.SpanContext
	for range 3 {
		_, err = orders.Get(t.Context(), "secret-1", func(ctx context.Context, id string) (string, error) {
			inLoader = trace.SpanContextFromContext(ctx)
			return id, nil
		})
		servertest.Check(t, err)
	}
	_, err = orders.GetMany(t.Context(), []string{"secret-1", "secret-2", "secret-3"}, func(context.Context, []string) (map[string]string, error) { return nil, nil })
	servertest.Check(t, err)
	if _, err = orders.Get(t.Context(), "secret-4", func(_ context.Context, id string) (string, error) { return "", errors.New(id) }); err == nil {
		t.Error("a failed load is hidden")
	}
	func() {
		defer func() { _ = recover() }()
		_, _ = orders.Get(t.Context(), "secret-5", func(_ context.Context, id string) (string, error) { panic(id) })
	}()

	var got, want []string
	ended := spans.Ended()
	for _, span := range ended {
		got = append(got, fmt.Sprint(span.Name(), " ", spell(attribute.NewSet(span.Attributes()...)), " ", span.Status(), span.Events()))
	}
	for span := range strings.SplitSeq("load loaded,read loaded,read hit,read hit,load loaded,read mixed,load error,read error,load error,read error", ",") {
		name, outcome, _ := strings.Cut(span, " ")
		status := map[bool]string{false: "Unset", true: "Error"}[outcome == "error"]
		want = append(want, fmt.Sprintf("redis.guard.%s cache=order:,outcome=%s {%s } []", name, outcome, status))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got\n%s", strings.Join(got, "\n"))
	}
	if !ended[0].Parent().Equal(ended[1].SpanContext()) || !inLoader.Equal(ended[0].SpanContext()) {
		t.Error("the loader is not inside the load, or the load inside the read")
	}

	var collected metricdata.ResourceMetrics
	servertest.Check(t, reader.Collect(t.Context(), &collected))
	counts := map[string]int{}
	for _, it := range collected.ScopeMetrics[0].Metrics {
		switch data := it.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				counts[it.Name+" "+spell(point.Attributes)] = int(point.Value)
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				counts[it.Name+" "+it.Unit+" "+spell(point.Attributes)] = int(point.Count)
			}
		}
	}
	const reads, loads = "redis.guard.reads cache=order:,outcome=", "redis.guard.loads s cache=order:,outcome="
	if !maps.Equal(counts, map[string]int{
		reads + "loaded": 1, reads + "hit": 3, reads + "null": 2, reads + "error": 2, loads + "loaded": 2, loads + "error": 2,
	}) {
		t.Errorf("got %v", counts)
	}
}
