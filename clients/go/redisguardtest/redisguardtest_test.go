package redisguardtest_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
	"example.com/redisguard/redisguardtest"
)

// The shared scenarios run on it in internal/scenarios.

func TestItKeepsTheTimeOfASynctestBubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := redisguardtest.NewGuard(t, redisguard.Options{})
		orders, err := redisguard.NewCache(guard, redisguard.CacheOptions[int, int]{Prefix: "order:", TTL: time.Minute})
		servertest.Check(t, err)
		for _, want := range []redisguard.Status{redisguard.Loaded, redisguard.Hit, redisguard.Loaded} {
			got, err := orders.Lookup(t.Context(), 1, func(context.Context, int) (int, error) { return 7, nil })
			if err != nil || got.Status != want {
				t.Errorf("got %v, %v; want %v", got.Status, err, want)
			}
			time.Sleep(40 * time.Second)
		}
	})
}

func TestNoIdOrValueOrTagPassesForAKeyword(t *testing.T) {
	ids := []string{"FILTER", "TAGS", "TOKEN", "MAXSTALE", "CALLER", "SOFT", "STALE", "1ms"}
	guard := redisguardtest.NewGuard(t, redisguard.Options{Timeout: servertest.Patience})
	words, err := redisguard.NewCache(guard, redisguard.CacheOptions[string, string]{Prefix: "w[*]:", Filter: "LEASE", Codec: redisguard.Raw[string]{}})
	servertest.Check(t, err)
	expect := func(want redisguard.Status) {
		t.Helper()
		for _, id := range ids {
			got, err := words.Caller(id).LookupTagged(t.Context(), id, func(context.Context, string) (redisguard.Row[string], error) {
				return redisguard.Row[string]{Value: id, Tags: ids}, nil
			})
			if err != nil || got.Status != want || got.Value != id {
				t.Errorf("%s: got %v, %v; want %v", id, got, err, want)
			}
		}
	}
	expect(redisguard.Loaded)
	expect(redisguard.Hit)
	servertest.Check(t, words.Invalidate(t.Context(), ids...))
	expect(redisguard.Loaded)
	servertest.Check(t, words.Clear(t.Context()))
	expect(redisguard.Loaded)
}
