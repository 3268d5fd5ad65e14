package redisguard

import (
	"testing"
	"time"

	"example.com/redisguard/internal/link"
)

func TestAReplyIsNotServedIfAnythingOvertookIt(t *testing.T) {
	way, other := new(link.Tracked), new(link.Tracked)
	invalidate := func(l *localCache, on *link.Tracked, number uint64) {
		l.Invalidate("key", link.Place{Way: on, Number: number})
	}
	// The reply is the fifth message.
	for i, event := range []struct {
		happen   func(*localCache)
		isServed bool
	}{
		{func(l *localCache) { l.forget("other") }, true},
		{func(l *localCache) { invalidate(l, way, 4) }, true},
		{func(l *localCache) { invalidate(l, way, 4); invalidate(l, way, 6) }, false},
		{func(l *localCache) { invalidate(l, other, 4) }, false},
		{func(l *localCache) { invalidate(l, other, 3); invalidate(l, way, 4) }, false},
		{func(l *localCache) { l.forget("key") }, false},
		{(*localCache).ForgetAll, false},
		{(*localCache).forgetTagged, false},
	} {
		local := newLocalCache(Options{LocalCache: 10, AbsentTTL: time.Hour})
		ticket := local.begin("key")
		event.happen(local)
		hit := &answer{outcome: outcome{status: Hit}, time: Forever, isTagged: true}
		local.end(ticket, local.entryOf(hit, link.Place{Way: way, Number: 5}))
		if isServed := local.get("key") != nil; isServed != event.isServed || len(local.tickets) > 0 {
			t.Errorf("event %d: served is %t, with %d tickets left", i, isServed, len(local.tickets))
		}
	}
}
