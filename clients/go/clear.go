package redisguard

import (
	"context"
	"slices"
	"strings"

	"example.com/redisguard/internal/link"
)

const keysAScan = 1000

var globEscaper = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `\`, `\\`)

// Clear removes every value and marker of this cache. It scans all the server's keys. If ctx ends
// first, it returns that error and finishes in the background.
func (c *Cache[K, V]) Clear(ctx context.Context) error {
	if err := c.guard.checkOpen(); err != nil {
		return err
	}
	done := make(chan error, 1)
	c.guard.link.Go(func() {
		err := c.guard.conclude(write{kind: clearWrite, table: c.table}, c.clear(context.WithoutCancel(ctx)))
		if err == nil {
			c.clearAgainWhenSettled()
		}
		done <- err
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A key that was not there to clear may be filled from a lagging replica during the window.
func (t *table) clearAgainWhenSettled() {
	if t.times.settle == 0 {
		return
	}
	t.guard.link.Go(func() {
		life := t.guard.link.Life
		err := ErrClosed
		if link.Sleep(life, t.times.settle) {
			err = t.guard.conclude(write{kind: clearWrite, table: t}, t.clear(life))
		}
		if err != nil {
			t.guard.log.Warn("redisguard: a cache was not cleared at the end of its settle window", "cache", t.keys.Prefix, "error", err)
		}
	})
}

func (t *table) clear(ctx context.Context) error {
	// While one primary is down, each retry would otherwise empty the others again.
	if err := t.guard.link.CallAll(ctx, link.Command{"PING"}); err != nil {
		return err
	}
	before, err := t.guard.link.OwnSlots(ctx)
	if err != nil {
		return err
	}
	if err := t.sweepAll(ctx); err != nil {
		return err
	}
	after, err := t.guard.link.OwnSlots(ctx)
	if err != nil || after == before && !strings.Contains(after, "[") {
		return err
	}
	// A key may have moved to a primary that had been scanned.
	return t.sweepAll(ctx)
}

func (t *table) sweepAll(ctx context.Context) error {
	servers, err := t.guard.link.Primaries(ctx)
	if err != nil {
		return err
	}
	for _, prefix := range t.keys.Prefixes() {
		for _, server := range servers {
			if err := t.sweep(ctx, server, prefix); err != nil && (prefix == t.keys.Prefix || !t.excuses(err)) {
				return err
			}
		}
	}
	return nil
}

func (t *table) sweep(ctx context.Context, server link.Server, prefix string) error {
	var known []string
	for _, other := range t.guard.allTables() {
		known = append(known, other.keys.Prefixes()...)
	}
	for cursor := any("0"); ; {
		page, err := server(ctx, link.Command{"SCAN", cursor, "MATCH", globEscaper.Replace(prefix) + "*", "COUNT", keysAScan}).Array(2)
		if err != nil {
			return err
		}
		found, _ := page[1].([]any)
		var removals []link.Command
		for _, it := range found {
			key, _ := it.(string)
			isOwner := func(other string) bool { return len(other) > len(prefix) && strings.HasPrefix(key, other) }
			if !slices.ContainsFunc(known, isOwner) {
				// CACHED spares locks and keys of other types.
				removals = append(removals, link.Command{"GUARD.INVALIDATE", key, "CACHED"})
			}
		}
		if err := worstOf(t.guard.link.Send(ctx, removals, nil)); err != nil || page[0] == "0" {
			return err
		}
		cursor = page[0]
	}
}
