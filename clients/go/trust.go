package redisguard

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"example.com/redisguard/internal/link"
)

// filterTrust says whether reads may use a filter that has a source. Two kinds of event can leave it
// without some ids: a new connection, whose server may hold an old copy, and dropped writes.
type filterTrust struct {
	epoch, suspensions *link.Counter
	// The epoch in which no shard was suspect, and the suspensions that our own builds have made good.
	checked, repaired atomic.Uint64
}

// holds is true for a filter with no source, which has no filterTrust.
func (f *filterTrust) holds() bool {
	return f == nil || f.checked.Load() == f.epoch.Load() && f.repaired.Load() == f.suspensions.Load()
}

// vouch looks at the filter in each new epoch. It is apart from the keeper because a pool opens
// connections at any time, and the filter must not be out of use for the rest of a long build.
func (t *table) vouch(ctx context.Context, wakeKeeper chan<- struct{}) {
	for pause := firstRetryPause; ctx.Err() == nil; {
		epoch, next := t.trust.epoch.Next()
		shards, err := t.inspectFilter(ctx)
		isMarked := anyMarked(shards)
		if !isMarked && slices.ContainsFunc(shards, func(s shardState) bool { return s.isInherited || s.isUnbuilt }) {
			select {
			case wakeKeeper <- struct{}{}:
			default:
			}
		}
		var again <-chan time.Time
		if err == nil && (isMarked || !slices.ContainsFunc(shards, shardState.isSuspect)) {
			t.trust.checked.Store(epoch)
			pause = firstRetryPause
		} else {
			again, pause = time.After(pause), min(2*pause, longestRetryPause)
			// A failure may itself open a connection. The keeper logs what is no outage.
			if !errors.Is(err, ErrUnavailable) || !t.guard.link.IsDown() {
				next = nil
			}
		}
		select {
		case <-ctx.Done():
		case <-next:
		case <-again:
		}
	}
}
