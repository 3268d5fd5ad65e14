package redisguard

import (
	"sync/atomic"
	"time"
)

// Counts are a cache's totals since it was made.
type Counts struct {
	// Reads, one for each id asked for, by their Status. A read that ends in another error has none.
	Hit, Stale, Loaded, Null, Absent, Invalid, Busy, Failed, Limited, Challenge uint64
	// Unconfirmed counts the reads that needed a barrier and passed none, and so were treated as misses.
	Unconfirmed uint64
	// Loads counts calls of a loader. A batch is one.
	Loads uint64
	// FailedLoads counts those that failed, other than by cancellation or with an own error.
	FailedLoads uint64
	// Probes counts calls of the probe.
	Probes uint64
	// LoadTime is the time spent in loaders.
	LoadTime time.Duration
}

type counters struct {
	reads                                   [Challenge + 1]atomic.Uint64
	unconfirmed, loads, failedLoads, probes atomic.Uint64
	loadMicros                              atomic.Int64
}

// Counts returns what this cache and its views have done.
func (c *Cache[K, V]) Counts() Counts {
	n := &c.counters
	return Counts{
		Hit:         n.reads[Hit].Load(),
		Stale:       n.reads[Stale].Load(),
		Loaded:      n.reads[Loaded].Load(),
		Null:        n.reads[Null].Load(),
		Absent:      n.reads[Absent].Load(),
		Invalid:     n.reads[Invalid].Load(),
		Busy:        n.reads[Busy].Load(),
		Failed:      n.reads[Failed].Load(),
		Limited:     n.reads[Limited].Load(),
		Challenge:   n.reads[Challenge].Load(),
		Unconfirmed: n.unconfirmed.Load(),
		Loads:       n.loads.Load(),
		FailedLoads: n.failedLoads.Load(),
		Probes:      n.probes.Load(),
		LoadTime:    time.Duration(n.loadMicros.Load()) * time.Microsecond,
	}
}
