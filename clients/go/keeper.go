package redisguard

import (
	"cmp"
	"context"
	"errors"
	"time"

	"example.com/redisguard/internal/link"
)

const (
	firstRest   = time.Second
	longestRest = time.Minute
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

// keep builds the filter whenever the server gives this instance a build, until ctx ends.
func (t *table) keep(ctx context.Context, size FilterSize, every time.Duration, scan Scan[string]) {
	for pause, backoff := time.Duration(0), firstRest; link.Sleep(ctx, pause); {
		b := t.newBuild(size)
		err := catchPanic(func() error {
			return b.run(ctx, scan, func(ctx context.Context) (err error) {
				pause, err = b.claim(ctx, every)
				return err
			})
		})
		switch {
		case ctx.Err() != nil:
			return
		case err == errNotOurs:
		case err == nil:
			t.guard.log.Info("redisguard: built a filter", "filter", t.keys.Filter)
			pause, backoff = min(firstRest, every), firstRest
		case errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrLoad):
			pause = firstRest
		default:
			t.guard.log.Warn("redisguard: cannot build a filter", "filter", t.keys.Filter, "error", err)
			pause, backoff = backoff, min(2*backoff, longestRest)
		}
	}
}

var errNotOurs = errors.New("no build is due, or it is another's")

// claim asks the shards in order, and if one is due takes them all. With errNotOurs comes the time to ask again.
func (b *build) claim(ctx context.Context, every time.Duration) (time.Duration, error) {
	soonest := Forever
	for _, filter := range b.keys.Filters {
		status, pause, err := b.claimShard(ctx, filter, every)
		if status == "BUILD" {
			for _, other := range b.keys.Filters {
				if other == filter {
					continue
				}
				if _, pause, err := b.claimShard(ctx, other, every, "FORCE"); err != nil {
					return pause, err
				}
			}
			return 0, nil
		}
		if soonest = min(soonest, pause); status != "CURRENT" {
			return soonest, err
		}
	}
	return soonest, errNotOurs
}

func (b *build) claimShard(ctx context.Context, filter string, every time.Duration, options ...any) (status any, pause time.Duration, err error) {
	reply := b.guard.link.Call(ctx, b.request("GUARD.BFCLAIM", filter).Timed("EVERY", every).And(options...))
	items, err := reply.Array(3)
	if err != nil {
		return nil, 0, err
	}
	if items[0] != "BUILD" {
		b.reserved, err = b.reserved[:len(b.reserved)-1], errNotOurs
	}
	return items[0], timeOf(items[2]), err
}
