package redisguard

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"example.com/redisguard/internal/blame"
	"example.com/redisguard/internal/link"
)

// work is the items of one round that need the loader.
type work struct{ leased, refreshes, unguarded []*item }

// failure is a load that gave no rows.
type failure struct {
	err error
	// isShared is false for a caller's cancellation, which says nothing to the other callers.
	isShared   bool
	isOutdated bool
}

func (r *read) load(w work) error {
	held := &frame{guard: r.guard, keys: make(map[string]bool), outer: r.outer}
	for _, it := range r.led {
		if it.flight != nil || it.answer.token != "" {
			held.keys[it.key] = true
		}
	}
	ctx, leave := held.enter(r.ctx)
	defer leave()
	defer r.keepAlive(slices.Concat(w.leased, w.refreshes))()

	if err := r.loadLeased(ctx, w.leased); err != nil {
		return err
	}
	// Followers already have the old values, and so does this caller if the refresh fails.
	for i, it := range r.refresh(ctx, r.source, w.refreshes) {
		w.refreshes[i].outcome = it.outcome
	}
	return r.loadUnguarded(ctx, w.unguarded)
}

func (r *read) loadLeased(ctx context.Context, items []*item) error {
	if len(items) == 0 {
		return nil
	}
	missing, wanted := r.sift(ctx, r.source, items)
	markers := slices.Repeat([]row{missingRow}, len(missing))
	if err := r.finishLoaded(missing, markers, r.fill(ctx, missing, markers)); err != nil || len(wanted) == 0 {
		return err
	}
	rows, failed := r.loadAndFill(ctx, r.source, wanted)
	return r.finishLoaded(wanted, rows, failed)
}

// loadUnguarded has no leases, so only this client's cap protects the database.
func (r *read) loadUnguarded(ctx context.Context, items []*item) error {
	if len(items) == 0 {
		return nil
	}
	// A loader's read of its own keys is part of a load that is allowed.
	isOthers := func(it *item) bool { return !r.outer.holdsKey(r.guard, it.key) }
	if slices.ContainsFunc(items, isOthers) && !r.outer.holdsOutageTurn(r.guard) {
		if turns := r.guard.outageTurns; !turns.tryAcquire() {
			select {
			case turns <- struct{}{}:
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(time.Until(r.deadline)):
				for _, it := range items {
					r.finish(it, outcome{status: Limited}, false)
				}
				return nil
			}
		}
		defer r.guard.outageTurns.releaseBy(r.times.loadLimit())()
	}
	ctx, leave := (&frame{guard: r.guard, hasOutageTurn: true, outer: frameOf(ctx)}).enter(ctx)
	defer leave()
	rows, failed := r.callAndKeep(ctx, items)
	return r.finishLoaded(items, rows, failed)
}

func (r *read) finishLoaded(items []*item, rows []row, failed *failure) error {
	if failed == nil {
		for i, it := range items {
			r.finish(it, rows[i].outcome, rows[i].isOutdated)
		}
		return nil
	}
	if failed.isShared {
		// An own error, such as "not found", is a fact about the row.
		isOutdated := failed.isOutdated || r.isOwn(failed.err) && r.isDated(true)
		for _, it := range items {
			r.land(it, landing{err: failed.err}, isOutdated)
		}
	}
	return failed.err
}

func (t *table) loadAndFill(ctx context.Context, source loader, items []*item) ([]row, *failure) {
	rows, failed := t.call(ctx, source, items)
	switch {
	case failed == nil:
		return rows, t.fill(ctx, items, rows)
	case failed.isShared && !t.isOwn(failed.err):
		t.reportFailure(ctx, items)
	case failed.isShared:
		// It is a fact about the row, such as "not found", and so can be out of date.
		failed.isOutdated = !t.release(ctx, items)
	}
	return nil, failed
}

// call returns one row for each item.
func (t *table) call(ctx context.Context, source loader, items []*item) ([]row, *failure) {
	if ctx.Err() != nil {
		return nil, &failure{err: ctx.Err()}
	}
	t.counters.loads.Add(1)
	start := time.Now()
	defer func() { t.counters.loadMicros.Add(time.Since(start).Microseconds()) }()
	rows, err := t.observedRows(ctx, source, items)
	switch {
	case err == nil:
	case link.HasEnded(ctx) != nil:
		return nil, &failure{err: link.HasEnded(ctx)}
	default:
		failed := &failure{err: loadError{err}, isShared: true}
		if !t.isOwn(failed.err) {
			t.counters.failedLoads.Add(1)
		}
		return nil, failed
	}
	for i := 0; t.recent != nil && i < len(rows); i++ {
		t.recent.record(rows[i].outcome.status == Loaded)
	}
	return rows, nil
}

type loadError struct{ cause error }

func (e loadError) Error() string        { return ErrLoad.Error() + ": " + e.cause.Error() }
func (e loadError) Is(target error) bool { return target == ErrLoad }
func (e loadError) Unwrap() error        { return e.cause }

// isOwn takes a loadError.
func (t *table) isOwn(err error) bool {
	switch {
	case errors.Is(err, ErrNotFound) || errors.Is(err, ErrNotStorable):
		return true
	case t.ownErrors != nil:
		return t.ownErrors(errors.Unwrap(err))
	}
	return !blame.IsDatabase(errors.Unwrap(err))
}

// refresh returns nothing if it failed.
func (t *table) refresh(ctx context.Context, source loader, items []*item) []row {
	if len(items) == 0 {
		return nil
	}
	rows, failed := t.loadAndFill(ctx, source, items)
	if failed == nil {
		return rows
	}
	if failed.isShared {
		t.guard.log.WarnContext(ctx, "redisguard: a refresh failed", "cache", t.keys.Prefix, "error", failed.err)
	}
	return nil
}

// refreshInBackground takes the items' leases. With the pool full, they go back for a later reader.
func (t *table) refreshInBackground(ctx context.Context, source loader, stale []*item) {
	if !t.guard.refreshSlots.tryAcquire() {
		t.giveBack(stale)
		return
	}
	held := &frame{guard: t.guard, keys: make(map[string]bool)}
	items := make([]*item, len(stale))
	for i, it := range stale {
		items[i], held.keys[it.key] = new(*it), true
		it.answer.token = ""
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	t.guard.link.Go(func() {
		defer t.guard.refreshSlots.releaseBy(t.times.loadLimit())()
		defer cancel()
		defer context.AfterFunc(t.guard.link.Life, cancel)()
		defer t.release(ctx, items)
		defer t.keepAlive(items)()
		ctx, leave := held.enter(ctx)
		defer leave()
		if err := catchPanic(func() error { t.refresh(ctx, source, items); return nil }); err != nil {
			t.counters.failedLoads.Add(1)
			if !t.isOwn(loadError{err}) {
				t.reportFailure(ctx, items)
			}
			t.guard.log.ErrorContext(ctx, "redisguard: a refresh failed", "cache", t.keys.Prefix, "error", err)
		}
	})
}

// catchPanic is for the application's code on our goroutines, where its own recovery cannot reach.
func catchPanic(task func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return task()
}
