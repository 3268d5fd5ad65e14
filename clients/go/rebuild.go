package redisguard

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"example.com/redisguard/internal/link"
)

const (
	idsALoad = 10_000
	// The server gives a silent build away after a minute, so a slow scan sends what it has.
	longestSilence = 5 * time.Second
)

// FilterSize is the size of a rebuilt filter.
type FilterSize struct {
	// Capacity is the number of ids expected in all shards together.
	Capacity int64
	// ErrorRate is the share of unknown ids that pass. 0.01.
	ErrorRate float64
	// Trust, unless zero, is how long the filter gates without another rebuild.
	Trust time.Duration
}

func (s FilterSize) rate() float64 { return cmp.Or(s.ErrorRate, 0.01) }

func (s FilterSize) check() error {
	return cmp.Or(
		require(s.Capacity > 0, "Capacity must be at least 1"),
		require(s.rate() >= 1e-9 && s.rate() < 1, "ErrorRate must be from 0.000000001 to under 1"),
		requireTime("Trust", s.Trust),
	)
}

// Scan calls add for every id on the database's primary, from one goroutine at a time, and stops if add fails.
type Scan[K any] func(ctx context.Context, add func(id K) error) error

// RebuildFilter builds the filter anew while the old one goes on gating. Every instance may call it
// at once: all but one get [ErrRebuildBusy]. If the scan fails or is empty, nothing is committed.
func (c *Cache[K, V]) RebuildFilter(ctx context.Context, size FilterSize, scan Scan[K]) error {
	err := cmp.Or(require(c.keys.Filter != "", "this cache has no filter to rebuild"), size.check(), c.guard.checkCall(ctx))
	if err != nil {
		return err
	}
	return c.rebuild(ctx, size, c.spelt(scan))
}

func (c *Cache[K, V]) spelt(scan Scan[K]) Scan[string] {
	return func(ctx context.Context, add func(string) error) error {
		return scan(ctx, func(id K) error { return add(c.spell(id)) })
	}
}

// build reserves, loads and commits every shard of a filter under one token.
type build struct {
	*table
	token    string
	reserved []string // the filters that may hold this build, in shard order

	loads    map[int]link.Command // by shard
	unsent   int
	lastSent time.Time
	hasIDs   bool
	err      error // the first failure to send
}

// rebuild scans only once the build is reserved, so that no new row is missed.
func (t *table) rebuild(ctx context.Context, size FilterSize, scan Scan[string]) error {
	b := &build{table: t, token: randomToken(), loads: make(map[int]link.Command)}
	// Reservations are seen to their end, and aborts waited for, so that the caller can try again at once.
	steady := context.WithoutCancel(ctx)
	defer func() { t.sendToFilters(steady, "GUARD.BFABORT", b.reserved, b.token) }()
	if err := b.reserve(steady, size); err != nil {
		return err
	}
	b.lastSent = time.Now()
	err := scan(ctx, func(id string) error { return b.add(ctx, id) })
	// The context counts even if the scan hid it: an id may be missing.
	switch {
	case b.err != nil || ctx.Err() != nil:
		return cmp.Or(b.err, ctx.Err())
	case err != nil:
		return loadError{err}
	case !b.hasIDs:
		return ErrRebuildEmpty
	}
	if err := b.flush(ctx); err != nil {
		return err
	}
	return b.commit(steady, size.Trust)
}

// reserve goes in shard order, so that rivals meet at the first and exactly one goes on.
func (b *build) reserve(ctx context.Context, size FilterSize) error {
	capacity := (size.Capacity-1)/int64(len(b.keys.Filters)) + 1
	rate := strconv.FormatFloat(size.rate(), 'f', -1, 64)
	for _, filter := range b.keys.Filters {
		b.reserved = append(b.reserved, filter)
		reply := b.guard.link.Call(ctx, link.Command{"GUARD.BFRESERVE", filter, rate, capacity, "TOKEN", b.token})
		if reply.Value == nil {
			return cmp.Or(reply.Err, ErrRebuildBusy)
		}
	}
	return nil
}

func (b *build) add(ctx context.Context, id string) error {
	if b.err != nil {
		return b.err
	}
	shard := b.keys.Shard(id)
	if b.loads[shard] == nil {
		b.loads[shard] = link.Command{"GUARD.BFLOAD", b.keys.Filters[shard], b.token}
	}
	b.loads[shard] = b.loads[shard].And(id)
	b.hasIDs = true
	if b.unsent++; b.unsent >= idsALoad || time.Since(b.lastSent) > longestSilence {
		b.err = b.flush(ctx)
	}
	return b.err
}

func (b *build) flush(ctx context.Context) error {
	var loads []link.Command
	for _, load := range b.loads {
		loads = append(loads, load)
	}
	clear(b.loads)
	b.unsent, b.lastSent = 0, time.Now()
	return worstOf(b.guard.link.Send(ctx, loads, nil))
}

// commit leaves the first shard until last: it keeps rivals out until the end.
func (b *build) commit(ctx context.Context, trust time.Duration) error {
	for i, filter := range slices.Backward(b.reserved) {
		if err := b.guard.link.Call(ctx, link.Command{"GUARD.BFCOMMIT", filter, b.token}.Timed("TRUST", trust)).Err; err != nil {
			return err
		}
		b.reserved = b.reserved[:i]
	}
	return nil
}
