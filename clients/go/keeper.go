package redisguard

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"example.com/redisguard/internal/link"
)

const (
	betweenChecks    = 5 * time.Second
	firstRest        = time.Second
	longestRest      = time.Minute
	keeperLockLength = 10 * time.Second
	nearlyFull       = 0.7
)

// FilterSource lets the client keep a filter built: when it is missing, inherited, over 70% full or
// short of dropped writes, and on a schedule. One instance at a time does the work.
type FilterSource[K any] struct {
	// Size is the least that is built. Every build has room for twice the ids that the filter holds.
	Size FilterSize
	// Every is the time between scheduled builds.
	Every time.Duration
	Scan  Scan[K]
}

func (s *FilterSource[K]) check() error {
	if s == nil {
		return nil
	}
	return cmp.Or(s.Size.check(), requireSpan("Every", s.Every), require(s.Scan != nil, "FilterSource needs a Scan"))
}

type keeper struct {
	*table
	size  FilterSize
	every time.Duration
	scan  Scan[string]

	isDue bool // we took the schedule's turn, and have not committed since
	// After a build that did not commit, none starts before restUntil.
	restUntil time.Time
	nextRest  time.Duration
}

func (t *table) startKeeper(size FilterSize, every time.Duration, scan Scan[string]) {
	way := t.guard.link
	t.trust = &filterTrust{epoch: way.Epoch, suspensions: t.guard.pending.suspensionsOf(t.keys.Filter)}
	t.trust.checked.Store(math.MaxUint64)
	k := &keeper{table: t, size: size, every: every, scan: scan, nextRest: firstRest}
	wake := make(chan struct{}, 1)
	way.Go(func() { t.vouch(way.Life, wake) })
	way.Go(func() { k.run(way.Life, wake) })
}

func (k *keeper) run(ctx context.Context, wake <-chan struct{}) {
	for ctx.Err() == nil {
		suspensions, suspended := k.trust.suspensions.Next()
		if err := k.check(ctx, suspensions); err != nil && !errors.Is(err, ErrUnavailable) && ctx.Err() == nil {
			k.guard.log.Warn("redisguard: cannot check a filter", "filter", k.keys.Filter, "error", err)
		}
		pause := min(betweenChecks, k.every)
		if !k.trust.holds() {
			pause = min(pause, firstRest)
		}
		if rest := time.Until(k.restUntil); rest > 0 {
			pause = min(pause, rest)
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-suspended:
		case <-time.After(pause):
		}
	}
}

func (k *keeper) check(ctx context.Context, suspensions uint64) error {
	if k.owesBuild(suspensions) {
		shards, err := k.inspectFilter(ctx)
		if anyMarked(shards) {
			k.trust.repaired.Store(suspensions)
			return nil
		}
		// Another's build may have begun before our writes were dropped, and committed since.
		if err == nil {
			err = k.suspend(ctx, k.keys.Filters)
		}
		if err != nil {
			return err
		}
	}
	// Without the lock we leave the filter alone: a suspension could undo the holder's commit.
	lock, err := k.guard.Lock(ctx, k.keys.Filter+":keeper", keeperLockLength, 0)
	if errors.Is(err, ErrLockTaken) {
		return nil
	} else if err != nil {
		return err
	}
	return cmp.Or(k.repair(ctx, suspensions), lock.Release(ctx))
}

func (k *keeper) repair(ctx context.Context, suspensions uint64) error {
	shards, err := k.inspectFilter(ctx)
	if err != nil || anyMarked(shards) {
		return err
	}
	var suspects []string
	for _, shard := range shards {
		if shard.isSuspect() {
			suspects = append(suspects, shard.name)
		}
	}
	if err := k.suspend(ctx, suspects); err != nil || time.Now().Before(k.restUntil) {
		return err
	}
	turn := k.guard.link.Call(ctx, link.Command{
		"GUARD.LOCK", k.keys.Filter + ":rebuilt", link.Milliseconds(k.every), "TOKEN", lockTokenPrefix + randomToken(),
	})
	if turn.Err != nil {
		return turn.Err
	}
	k.isDue = k.isDue || turn.Value != nil
	isUnfit := func(s shardState) bool { return s.isUnbuilt || s.isInherited || s.fillRatio > nearlyFull }
	if k.isDue || k.owesBuild(suspensions) || slices.ContainsFunc(shards, isUnfit) {
		k.build(ctx, shards, suspensions)
	}
	return nil
}

func (k *keeper) build(ctx context.Context, shards []shardState, suspensions uint64) {
	size := k.size
	// Shards are of one size, so the fullest decides.
	for _, shard := range shards {
		size.Capacity = max(size.Capacity, 2*shard.items*int64(len(shards)))
	}
	err := catchPanic(func() error { return k.rebuild(ctx, size, k.scan) })
	if err == nil {
		k.guard.log.Info("redisguard: built a filter", "filter", k.keys.Filter, "capacity", size.Capacity)
		k.trust.repaired.Store(suspensions)
		k.isDue, k.nextRest = false, firstRest
		return
	}
	if !errors.Is(err, ErrRebuildBusy) && ctx.Err() == nil {
		k.guard.log.Warn("redisguard: cannot build a filter", "filter", k.keys.Filter, "error", err)
	}
	k.restUntil, k.nextRest = time.Now().Add(k.nextRest), min(2*k.nextRest, longestRest)
}

func (k *keeper) owesBuild(suspensions uint64) bool { return suspensions > k.trust.repaired.Load() }
