package redisguard

import (
	"context"
	"time"
)

// tryHit sends the first command of a read of one id, before anything is set up for a miss: most reads
// end with a bare hit. After any other reply the item leads its flight, and a read must go on from there.
func (c *Cache[K, V]) tryHit(ctx context.Context, it *item) (value V, isHit bool, err error) {
	g := c.guard
	if g.local != nil || c.maxStaleness == consistent || c.misuse != nil || frameOf(ctx) != nil || !g.pending.isEmpty() || g.checkCall(ctx) != nil {
		return value, false, nil
	}
	it.key = c.keys.Key(it.id)
	led, isLeader := g.flights.join(c.route(it.key), time.Now(), c.times.loadLimit())
	if !isLeader {
		return value, false, nil
	}
	var landed landing
	defer func() {
		if it.flight == nil {
			g.flights.land(led, &landed)
		}
	}()
	// A write that was kept before we joined the flight has not detached it.
	if !g.pending.isEmpty() {
		return value, false, nil
	}
	c.pose(it)
	reply := g.link.CallThen(ctx, c.nextCommand(it, 0), giveBackUnseen)
	if stored, isBare := reply.Value.(string); isBare {
		if value, err = c.codec.Decode([]byte(stored)); err == nil {
			landed.outcome = outcome{status: Hit, stored: stored}
			if c.maxStaleness != "" {
				landed.goodIfAskedBy = led.begun
			}
			return value, true, nil
		}
	}
	if err = c.advance(it, reply); err == nil {
		it.flight = led
	}
	return value, false, err
}
