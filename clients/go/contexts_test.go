package redisguard_test

import (
	"context"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/redisguard"
	"github.com/redis/go-redis/v9"
)

type tenantKey struct{}

func TestADeadlineEndsAReadOfASilentServer(t *testing.T) {
	for name, options := range map[string]redis.UniversalOptions{
		"the driver ignores deadlines": {ReadTimeout: time.Hour},
		"the driver heeds them":        {ReadTimeout: time.Hour, ContextTimeoutEnabled: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := start(t, "single")
			guard := newGuard(t, servers.Connect(t, options), redisguard.Options{Timeout: time.Hour})
			orders := newCache(t, guard, textOptions{})
			servers.Primaries[0].Signal(t, syscall.SIGSTOP)
			defer servers.Primaries[0].Signal(t, syscall.SIGCONT)
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			_, err := orders.Get(ctx, 1, loadText)
			expectEqual(t, err, context.DeadlineExceeded)
			expectEqual(t, orders.Counts().Loads, 0)
		})
	}
}

func TestALeaseGrantedAfterItsCallerLeftGoesBack(t *testing.T) {
	for name, readTimeout := range map[string]time.Duration{"inline": time.Minute, "aside": -1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := start(t, "single")
			guard := newGuard(t, servers.Connect(t, redis.UniversalOptions{ReadTimeout: readTimeout}), redisguard.Options{})
			orders := newCache(t, guard, textOptions{Lease: time.Hour})
			servers.Each("CLIENT PAUSE 600000 WRITE")
			ctx, cancel := context.WithCancel(t.Context())
			ended := make(chan error)
			go func() { _, err := orders.Get(ctx, 1, loadText); ended <- err }()
			awaitBlocked(t, servers, 1)
			cancel()
			servers.Each("CLIENT UNPAUSE")
			expectError(t, <-ended, context.Canceled)
			eventually(t, "the lease goes back", func() bool { return servers.Sent("guard.unlock") == 1 })
			expectStatus(t, orders, 1, redisguard.Loaded)
		})
	}
}

func TestWritesAndReleasesOutliveTheirContext(t *testing.T) {
	servers, guard := connect(t)
	orders := newCache(t, guard, textOptions{})
	ctx, cancel := context.WithCancel(t.Context())
	expectStatus(t, orders, 1, redisguard.Loaded)
	lock, err := guard.Lock(ctx, "lock:1", time.Hour, 0)
	check(t, err)
	cancel()
	expectEqual(t, lock.Held(), true)
	check(t, orders.Invalidate(ctx, 1))
	check(t, guard.InvalidateTag(ctx, "all"))
	check(t, lock.Release(ctx))
	<-lock.Done()
	expectEqual(t, servers.Routed("EXISTS order:1 lock:1"), "0")
}

func TestARefreshHasItsCallersValuesAndOutlivesIt(t *testing.T) {
	servers, guard := connect(t)
	orders := newCache(t, guard, textOptions{})
	servers.Routed(`GUARD.SETJITTER order:1 "old" 1h 0 EARLY 2h`)
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), tenantKey{}, "acme"))
	old, err := orders.Get(ctx, 1, func(own context.Context, _ int) (string, error) {
		<-ctx.Done()
		return own.Value(tenantKey{}).(string), own.Err()
	})
	cancel()
	check(t, err)
	expectEqual(t, old, "old")
	eventually(t, "it is refreshed", func() bool { return servers.Routed("GET order:1") == `"acme"` })
}

func TestALoadersPanicReachesItsCallerAndFreesTheKey(t *testing.T) {
	_, guard := connect(t)
	orders := newCache(t, guard, textOptions{Lease: time.Hour})
	func() {
		defer func() { expectEqual(t, recover(), "boom") }()
		_, _ = orders.Get(t.Context(), 1, func(context.Context, int) (string, error) { panic("boom") })
	}()
	expectStatus(t, orders, 1, redisguard.Loaded)
}

func TestAPanicInTheBackgroundIsLogged(t *testing.T) {
	t.Parallel()
	servers, log := start(t, "single"), new(journal)
	guard := newGuard(t, servers.Connect(t, redis.UniversalOptions{}), redisguard.Options{Logger: log.logger()})
	orders := newCache(t, guard, textOptions{Filter: "orders", FilterSource: &redisguard.FilterSource[int]{
		Size: redisguard.FilterSize{Capacity: 10}, Every: time.Hour,
		Scan: func(context.Context, func(int) error) error { panic("in the scan") },
	}})
	servers.Routed(`GUARD.SETJITTER order:1 "old" 1h 0 EARLY 2h`)
	_, err := orders.Get(t.Context(), 1, func(context.Context, int) (string, error) { panic("in the refresh") })
	check(t, err)
	eventually(t, "both are logged", func() bool { return log.count("in the refresh") > 0 && log.count("in the scan") > 0 })
}

func TestAScanThatHidesItsCancellationCommitsNothing(t *testing.T) {
	servers, guard := connect(t)
	orders := newCache(t, guard, textOptions{Filter: "orders"})
	ctx, cancel := context.WithCancel(t.Context())
	err := orders.RebuildFilter(ctx, redisguard.FilterSize{Capacity: 10}, func(_ context.Context, add func(int) error) error {
		defer cancel()
		return add(1)
	})
	expectError(t, err, context.Canceled)
	expectEqual(t, servers.Routed("EXISTS orders"), "0")
}

func TestAContextKeptPastItsLoaderHoldsNothing(t *testing.T) {
	_, guard := connect(t)
	orders := newCache(t, guard, textOptions{})
	var kept context.Context
	_, err := orders.Get(t.Context(), 1, func(ctx context.Context, _ int) (string, error) { kept = ctx; return "first", nil })
	check(t, err)
	value, err := orders.Get(kept, 1, loadText)
	check(t, err)
	expectEqual(t, value, "first")
}

func TestCloseMakesPendingWritesOrReportsThem(t *testing.T) {
	servers, guard := connect(t)
	other := newGuard(t, servers.Connect(t, redis.UniversalOptions{}), redisguard.Options{})
	orders := newCache(t, guard, textOptions{})
	expectStatus(t, orders, 1, redisguard.Loaded)
	servers.Each("CONFIG SET min-replicas-to-write 9")
	expectError(t, orders.Invalidate(t.Context(), 1), redisguard.ErrUnavailable)
	expectError(t, other.InvalidateTag(t.Context(), "all"), redisguard.ErrUnavailable)
	if err := other.Close(); err == nil || !strings.Contains(err.Error(), "1 pending") {
		t.Errorf("got %v", err)
	}
	servers.Each("CONFIG SET min-replicas-to-write 0")
	check(t, guard.Close())
	expectEqual(t, servers.Routed("EXISTS order:1"), "0")
	_, err := orders.Get(t.Context(), 1, loadText)
	expectError(t, err, redisguard.ErrClosed)
}
