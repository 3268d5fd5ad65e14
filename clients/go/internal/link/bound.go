package link

import (
	"context"
	"time"
)

// expiry is a context that ends a little more than one timeout from now. Commands share it, because
// a timer for each would cost a hit several percent.
type expiry struct {
	context.Context
	cancel   context.CancelFunc // unused: it ends by itself
	deadline time.Time
}

// bounded has the caller's values, for the application's hooks, and the end of an expiry.
type bounded struct {
	context.Context
	caller context.Context
}

func (b *bounded) Value(key any) any {
	// The context package finds the expiry itself this way, to tie further contexts to it.
	if value := b.Context.Value(key); value != nil {
		return value
	}
	return b.caller.Value(key)
}

// bound returns a context that ends by the caller's deadline or by our timeout, and whether the
// driver then stops reading. It always stops waiting for a connection.
func (l *Link) bound(ctx context.Context) (_ context.Context, isHeeded bool) {
	limit := l.Timeout
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline))
	}
	isHeeded = l.heedsDeadlines || l.readTimeout > 0 && l.readTimeout <= limit
	if limit < l.Timeout {
		return ctx, isHeeded
	}
	shared := l.expiry.Load()
	if shared == nil || time.Until(shared.deadline) < l.Timeout {
		shared = &expiry{deadline: time.Now().Add(l.Timeout + l.Timeout/32)}
		shared.Context, shared.cancel = context.WithDeadline(context.Background(), shared.deadline)
		l.expiry.Store(shared)
	}
	return &bounded{shared.Context, ctx}, isHeeded
}

// HasEnded is ctx.Err, but does not wait for the timer: a socket with the same deadline may fail first.
func HasEnded(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}
