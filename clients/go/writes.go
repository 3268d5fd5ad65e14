package redisguard

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"example.com/redisguard/internal/link"
)

// Invalidate removes the rows' values and voids their loads. Call it after the database commits.
//
// Every id is tried, whichever fails. If Redis is unavailable it fails with [ErrUnavailable], and the
// write is kept and retried. Like every write it goes ahead even if ctx has ended, since the database
// has changed all the same.
func (c *Cache[K, V]) Invalidate(ctx context.Context, ids ...K) error {
	return c.write(ctx, ids, change{})
}

// InvalidateSoftly is Invalidate, but the old value is served as stale for up to window while it is reloaded.
func (c *Cache[K, V]) InvalidateSoftly(ctx context.Context, id K, window time.Duration) error {
	if err := requireSpan("window", window); err != nil {
		return err
	}
	return c.write(ctx, []K{id}, change{soft: window})
}

// Created removes "no such row" and adds the ids to the filter. Call it after the database commits an insert.
func (c *Cache[K, V]) Created(ctx context.Context, ids ...K) error { return c.Invalidate(ctx, ids...) }

// Deleted stores a long-lived "no such row". Call it after the database commits a delete.
func (c *Cache[K, V]) Deleted(ctx context.Context, ids ...K) error {
	return c.write(ctx, ids, change{isDeletion: true})
}

// change is what the database did to a row.
type change struct {
	soft       time.Duration
	isDeletion bool
}

func (c *Cache[K, V]) write(ctx context.Context, ids []K, what change) (err error) {
	if err := c.guard.checkOpen(); err != nil {
		return err
	}
	writes := make([]write, len(ids))
	for i, id := range ids {
		writes[i] = write{kind: rowWrite, table: c.table, name: c.spell(id)}
	}
	for i, result := range c.guard.announce(context.WithoutCancel(ctx), writes, what) {
		err = worse(err, c.guard.conclude(writes[i], result))
	}
	return err
}

// announce tells each row's key, its filter and the neighbouring versions, and returns a result for each row.
func (g *Guard) announce(ctx context.Context, rows []write, what change) []error {
	var commands []link.Command
	var owners []int
	add := func(owner int, more ...link.Command) {
		for _, command := range more {
			commands, owners = append(commands, command), append(owners, owner)
		}
	}
	for i, w := range rows {
		add(i, w.table.announcement(w.name, what, true)...)
		for _, prefix := range w.table.keys.Neighbours {
			add(i, w.table.invalidation(w.table.keys.KeyUnder(prefix, w.name), what.soft).And("CACHED"))
		}
	}
	results := make([]error, len(rows))
	for _, mayFallBack := range []bool{true, false} {
		sent, senders := commands, owners
		commands, owners = nil, nil
		for i, reply := range g.link.Send(ctx, sent, nil) {
			owner := senders[i]
			t, id := rows[owner].table, rows[owner].name
			switch code := link.Code(reply.Err); {
			case mayFallBack && code == "TRYAGAIN" && sent[i][1] == t.keys.Key(id):
				add(owner, t.announcement(id, what, false)...)
			// A full server has no room for a marker, but the old value must still go.
			case mayFallBack && code == "OOM" && what.isDeletion:
				add(owner, t.invalidation(t.keys.Key(id), 0))
			case t.excuses(reply.Err) && sent[i][1] == t.keys.KeyUnder(t.keys.Neighbours[0], id):
			default:
				results[owner] = worse(results[owner], reply.Err)
			}
		}
	}
	return results
}

// excuses is for a write to a neighbour. A user who may not touch version 1's keys runs no such version.
func (t *table) excuses(err error) bool { return !t.keys.HasVersion && link.Code(err) == "NOPERM" }

// announcement keeps a key and its filter apart across slots, and while their slot moves.
func (t *table) announcement(id string, what change, mayShare bool) []link.Command {
	key, filter := t.keys.Key(id), t.keys.FilterFor(id)
	switch {
	case what.isDeletion:
		return []link.Command{{"GUARD.SETNULL", key, "DELETED"}}
	case filter == "":
		return []link.Command{t.invalidation(key, what.soft)}
	case mayShare && t.guard.link.CanShareCommand(key, filter):
		return []link.Command{t.invalidation(key, what.soft).And("FILTER", filter, id)}
	}
	return []link.Command{{"GUARD.BFADD", filter, id}, t.invalidation(key, what.soft)}
}

func (t *table) invalidation(key string, soft time.Duration) link.Command {
	return link.Command{"GUARD.INVALIDATE", key}.Timed("SOFT", soft).Timed("SETTLE", t.times.settle)
}

// TagOptions say how a tag is invalidated. By default its values go at once.
type TagOptions struct {
	// Soft serves the old values as stale for up to that long, while they are reloaded.
	Soft time.Duration
	// Settle is for loaders on a lagging replica: the tag is invalidated again after that long.
	Settle time.Duration
}

// InvalidateTag removes whatever was loaded with the tag, in every cache. Call it after the database
// commits. If a primary is unavailable it fails, and the write is kept and retried.
func (g *Guard) InvalidateTag(ctx context.Context, tag string) error {
	return g.InvalidateTagWith(ctx, tag, TagOptions{})
}

// InvalidateTagWith is InvalidateTag, softly or with a settle window.
func (g *Guard) InvalidateTagWith(ctx context.Context, tag string, options TagOptions) error {
	err := cmp.Or(g.checkOpen(), requireTime("Soft", options.Soft), requireTime("Settle", options.Settle))
	if err != nil {
		return err
	}
	if len(tag) > longestTag {
		return fmt.Errorf("%w: a tag of %d bytes; the limit is %d", ErrConfig, len(tag), longestTag)
	}
	w := write{kind: tagWrite, name: tag, tag: options}
	return g.conclude(w, g.invalidateTag(context.WithoutCancel(ctx), w))
}

func (g *Guard) invalidateTag(ctx context.Context, w write) error {
	return g.link.CallAll(ctx, link.Command{"GUARD.INVALIDATETAG", w.name}.Timed("SOFT", w.tag.Soft).Timed("SETTLE", w.tag.Settle))
}
