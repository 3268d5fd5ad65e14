package redisguard

import (
	"cmp"
	"context"
	"time"

	"example.com/redisguard/internal/link"
)

// Allowance is a rate limit's verdict.
type Allowance struct {
	Allowed    bool
	Remaining  int64
	RetryAfter time.Duration
}

// Throttle counts one call against a limit for any span of window.
func (g *Guard) Throttle(ctx context.Context, key string, limit int64, window time.Duration) (Allowance, error) {
	return g.ThrottleN(ctx, key, limit, window, 1)
}

// ThrottleN is Throttle for a call that counts as several. A cost of 0 only looks.
func (g *Guard) ThrottleN(ctx context.Context, key string, limit int64, window time.Duration, cost int64) (Allowance, error) {
	err := cmp.Or(requireSpan("window", window), require(limit >= 0 && cost >= 0, "limit and cost cannot be negative"), g.checkOpen())
	if err != nil {
		return Allowance{}, err
	}
	reply := g.link.Call(ctx, link.Command{"GUARD.THROTTLE", key, limit, link.Milliseconds(window), "COST", cost})
	items, err := reply.Array(3)
	if err != nil {
		return Allowance{}, err
	}
	remaining, _ := items[1].(int64)
	return Allowance{Allowed: items[0] == int64(1), Remaining: remaining, RetryAfter: timeOf(items[2])}, nil
}
