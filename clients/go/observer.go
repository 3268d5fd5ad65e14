package redisguard

import "context"

// Observer is told of reads and loads, for tracing and metrics. It is given no id, value or error.
// Package redisguardotel has one for OpenTelemetry.
//
// Each method is called as the work begins, with the cache's prefix. The work runs in the context that
// it returns, and ends with a call of end.
type Observer interface {
	// Read is for one call of Get, GetMany or their like. There is a Status for each id, or none if it failed.
	Read(ctx context.Context, cache string) (inner context.Context, end func(statuses []Status, hasFailed bool))
	// Load is for one call of a loader.
	Load(ctx context.Context, cache string) (inner context.Context, end func(hasFailed bool))
}

// observed tells the observer of a read, even of one that panics.
func observed[V any](ctx context.Context, t *table, read func(context.Context) ([]Result[V], error)) (results []Result[V], err error) {
	ctx, end := t.guard.options.Observer.Read(ctx, t.keys.Prefix)
	defer func() {
		statuses := make([]Status, len(results))
		for i := range results {
			statuses[i] = results[i].Status
		}
		end(statuses, results == nil)
	}()
	return read(ctx)
}

// observedRows calls the loader.
func (t *table) observedRows(ctx context.Context, source loader, items []*item) (rows []row, err error) {
	if observer := t.guard.options.Observer; observer != nil {
		var end func(bool)
		ctx, end = observer.Load(ctx, t.keys.Prefix)
		defer func() { end(rows == nil) }()
	}
	return source.rows(ctx, items)
}
