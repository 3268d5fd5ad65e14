package redisguard

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"example.com/redisguard/internal/link"
)

const (
	idsALoad = 10_000
	// The server gives a silent build away after a minute, and a scan may take longer to begin.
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
	b := c.newBuild(size)
	return b.run(ctx, c.spelt(scan), b.reserve)
}

func (c *Cache[K, V]) spelt(scan Scan[K]) Scan[string] {
	return func(ctx context.Context, add func(string) error) error {
		return scan(ctx, func(id K) error { return add(c.spell(id)) })
	}
}

// build reserves, loads and commits every shard of a filter under one token.
type build struct {
	*table
	size     FilterSize
	token    string
	reserved []string // the filters that may hold this build, in the order in which they were asked

	loads    map[int]link.Command // by shard
	unsent   int
	lastSent time.Time
	hasIDs   bool
	err      error // the first failure to send
}

func (t *table) newBuild(size FilterSize) *build {
	return &build{table: t, size: size, token: randomToken(), loads: make(map[int]link.Command)}
}

// run scans only once reserve has taken every shard, so that no new row is missed.
func (b *build) run(ctx context.Context, scan Scan[string], reserve func(context.Context) error) error {
	// Reservations are seen to their end, and aborts waited for, so that the caller can try again at once.
	steady := context.WithoutCancel(ctx)
	defer func() { b.guard.link.Send(steady, forEach(b.reserved, "GUARD.BFABORT", b.token), nil) }()
	if err := reserve(steady); err != nil {
		return err
	}
	// A build that is gone shows at the next load with ids.
	defer b.guard.link.Repeat(forEach(b.reserved, "GUARD.BFLOAD", b.token), longestSilence, nil)()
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
	return b.commit(steady)
}

// request counts the shard as reserved from now on, since a call that fails may have run.
func (b *build) request(name, filter string) link.Command {
	b.reserved = append(b.reserved, filter)
	capacity := (b.size.Capacity-1)/int64(len(b.keys.Filters)) + 1
	return link.Command{name, filter, strconv.FormatFloat(b.size.rate(), 'f', -1, 64), capacity, "TOKEN", b.token}
}

// reserve goes in shard order, so that rivals meet at the first and exactly one goes on.
func (b *build) reserve(ctx context.Context) error {
	for _, filter := range b.keys.Filters {
		reply := b.guard.link.Call(ctx, b.request("GUARD.BFRESERVE", filter))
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
	loads := slices.Collect(maps.Values(b.loads))
	clear(b.loads)
	b.unsent, b.lastSent = 0, time.Now()
	return worstOf(b.guard.link.Send(ctx, loads, nil))
}

// commit leaves the shard that was taken first until last: it keeps rivals out until the end.
func (b *build) commit(ctx context.Context) error {
	for i, filter := range slices.Backward(b.reserved) {
		if err := b.guard.link.Call(ctx, link.Command{"GUARD.BFCOMMIT", filter, b.token}.Timed("TRUST", b.size.Trust)).Err; err != nil {
			return err
		}
		b.reserved = b.reserved[:i]
	}
	return nil
}

func forEach(filters []string, name string, argument any) (commands []link.Command) {
	for _, filter := range filters {
		commands = append(commands, link.Command{name, filter, argument})
	}
	return commands
}
