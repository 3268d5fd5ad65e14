package redisguard

import (
	"context"
	"math/bits"
	"sync"
)

const fewestSeen = 16

// recentLoads remembers the last 32 ids that were loaded or probed.
type recentLoads struct {
	mu      sync.Mutex
	missing uint32 // a bit is set for an id that had no row
	seen    int
}

func (r *recentLoads) record(hasRow bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.missing <<= 1
	if !hasRow {
		r.missing |= 1
	}
	r.seen = min(r.seen+1, 32)
}

func (r *recentLoads) areMostlyMissing() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seen >= fewestSeen && 2*bits.OnesCount32(r.missing) > r.seen
}

// sift returns the items that the probe says have no row, and the rest. If it is not asked, all are the rest.
func (t *table) sift(ctx context.Context, source loader, items []*item) (missing, rest []*item) {
	if !source.mayProbe() || !t.recent.areMostlyMissing() {
		return nil, items
	}
	t.counters.probes.Add(1)
	exists, err := source.probe(ctx, items)
	if err != nil {
		t.guard.log.WarnContext(ctx, "redisguard: the probe failed", "cache", t.keys.Prefix, "error", err)
		return nil, items
	}
	for _, it := range items {
		if exists[it.id] {
			rest = append(rest, it)
		} else {
			// The others are recorded by their load.
			t.recent.record(false)
			missing = append(missing, it)
		}
	}
	return missing, rest
}
