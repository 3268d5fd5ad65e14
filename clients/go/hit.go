package redisguard

import (
	"context"
	"time"

	"example.com/redisguard/internal/link"
)

// opening is the first command of a read of one id, sent before anything is set up for a miss.
// Most reads are hits, and end with it.
type opening struct {
	askedAt time.Time
	epoch   uint64
	reply   link.Reply
}

// tryHit returns a bare hit. Otherwise, if it sent a command, it leaves the item leading its flight,
// for a read to go on from that opening.
func (c *Cache[K, V]) tryHit(ctx context.Context, it *item, o *opening) (value V, isHit bool) {
	g := c.guard
	if frameOf(ctx) != nil || !g.pending.isEmpty() || g.checkCall(ctx) != nil {
		return value, false
	}
	o.askedAt = time.Now()
	it.key = c.keys.Key(it.id)
	led, isLeader := g.flights.join(route{it.key, c.isFresh})
	if !isLeader {
		return value, false
	}
	var landed landing
	defer func() {
		if it.flight == nil {
			g.flights.land(route{it.key, c.isFresh}, led, &landed)
		}
	}()
	// A write that was kept before we joined the flight has not detached it.
	if !g.pending.isEmpty() {
		return value, false
	}
	o.epoch = g.link.Epoch.Load()
	c.pose(it, c.trust.holds())
	o.reply = g.link.CallThen(ctx, c.nextCommand(it), giveBackUnseen)
	if stored, isBare := o.reply.Value.(string); isBare {
		var err error
		if value, err = c.codec.Decode([]byte(stored)); err == nil {
			landed.outcome = outcome{status: Hit, stored: stored}
			return value, true
		}
	}
	it.flight = led
	return value, false
}
