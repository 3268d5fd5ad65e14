package redisguard

import "context"

// usesLocal is false for a read that must be fresh.
func (v view) usesLocal() bool { return v.guard.local != nil && !v.isFresh && v.maxStaleness == "" }

// mayKeep is false for "no such row" on a cache that may be followed: what is kept is older than the read.
func (v view) mayKeep(e *entry) bool { return e != nil && !v.isDated(e.status.saysNoRow()) }

// kept answers a read from the local cache, if it can.
func (c *Cache[K, V]) kept(ctx context.Context, id string) (result Result[V], ok bool) {
	if !c.usesLocal() {
		return result, false
	}
	g, key := c.guard, c.keys.Key(id)
	e := g.local.get(key)
	if !c.mayKeep(e) || g.pending.covers(c.table, key) || frameOf(ctx).holdsKey(g, key) || g.checkCall(ctx) != nil {
		return result, false
	}
	if e.status != Hit {
		return Result[V]{Status: e.status, Err: errNoRow}, true
	}
	value, err := c.valueIn(e)
	return Result[V]{Status: Hit, Value: value}, err == nil
}

// valueIn gives each caller a value of its own.
func (c *Cache[K, V]) valueIn(e *entry) (V, error) {
	if c.copy == nil {
		return c.codec.Decode([]byte(e.stored))
	}
	// Two caches may share a key, and not a type.
	if decoded := e.decoded.Load(); decoded != nil {
		if original, ok := (*decoded).(*V); ok {
			return c.copy(original), nil
		}
	}
	decoded, err := c.decode(e.stored)
	if err != nil {
		return *new(V), err
	}
	e.decoded.Store(&decoded)
	return c.copy(decoded.(*V)), nil
}

// takeTickets comes before the look at pending writes: one that is kept later voids the ticket.
func (r *read) takeTickets(items []*item) {
	for _, it := range items {
		it.ticket = r.guard.local.begin(it.key)
	}
}

// keepAnswers ends the items' tickets.
func (r *read) keepAnswers(items []*item, areAnswered bool) {
	local := r.guard.local
	for _, it := range items {
		var e *entry
		if areAnswered && it.answer.verdict != unguarded {
			local.forgetUnless(it.key, &it.answer.outcome)
			if it.place.Way != nil {
				e = local.entryOf(&it.answer, it.place)
			}
		}
		if !r.mayKeep(e) {
			e = nil
		}
		local.end(it.ticket, e)
	}
}

// keptInOutage is false if the item must be loaded.
func (r *read) keptInOutage(it *item) (o outcome, ok bool) {
	if !it.answer.isOutage || !r.usesLocal() {
		return o, false
	}
	e := r.guard.local.getInOutage(it.key)
	if !r.mayKeep(e) {
		return o, false
	}
	if o = (outcome{status: e.status, stored: e.stored}); o.status == Hit {
		o.status = Stale
	}
	return o, r.decodes(&o)
}

// callAndKeep keeps the rows that Redis never saw, for the outage alone.
func (r *read) callAndKeep(ctx context.Context, items []*item) (rows []row, failed *failure) {
	if r.guard.local == nil {
		return r.call(ctx, r.source, items)
	}
	r.takeTickets(items)
	shunsTagged := r.guard.pending.hasTags()
	isWanted := make([]bool, len(items))
	for i, it := range items {
		isWanted[i] = it.answer.isOutage && !r.guard.pending.covers(r.table, it.key)
	}
	defer func() {
		for i, it := range items {
			var e *entry
			if rows != nil && isWanted[i] && !rows[i].noStore {
				e = &entry{status: Hit, stored: rows[i].outcome.stored, isTagged: len(rows[i].tags) > 0}
				if rows[i].outcome.status == Null {
					e.status = Null
				}
			}
			if !r.mayKeep(e) || e.isTagged && shunsTagged {
				e = nil
			}
			r.guard.local.end(it.ticket, e)
		}
	}()
	return r.call(ctx, r.source, items)
}
