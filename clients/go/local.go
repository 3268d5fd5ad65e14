package redisguard

import (
	"sync"
	"sync/atomic"
	"time"

	"example.com/redisguard/internal/link"
	"github.com/maypok86/otter/v2"
)

// localCache holds answers in this process. One is served while the connection that would bring its
// invalidation is up, and after that only in an outage. Nothing reports a tag's invalidation, so a tagged
// answer lasts absentTTL at most, in an outage too. It is nil if it is off.
type localCache struct {
	entries                  *otter.Cache[string, *entry]
	absentTTL, outageServing time.Duration
	// Entries from before a clearing stay, unseen, until new ones displace them.
	clearings, tagInvalidations atomic.Uint64

	mu sync.Mutex
	// A write takes the ticket away, so that the reply which it overtook is not kept.
	tickets map[string]*ticket
}

// ticket is the right to keep what one read brings back. It is taken before Redis or the database is asked.
type ticket struct {
	key                         string
	askedAt                     time.Time
	clearings, tagInvalidations uint64
	// invalidated is the place of the key's last invalidation since then.
	invalidated link.Place
}

type entry struct {
	ticket
	status   Status // Hit, Null or Absent
	stored   string
	isTagged bool
	// Place is zero for a row that was loaded in an outage.
	link.Place
	recheckAfter, life time.Duration
	// decoded is a *V that no caller gets, to copy from.
	decoded atomic.Pointer[any]
}

func newLocalCache(options Options) *localCache {
	if options.LocalCache == 0 {
		return nil
	}
	return &localCache{
		entries:       otter.Must(&otter.Options[string, *entry]{MaximumSize: options.LocalCache}),
		absentTTL:     options.AbsentTTL,
		outageServing: options.OutageServing,
		tickets:       make(map[string]*ticket),
	}
}

func (l *localCache) isVisible(e *entry) bool {
	return e.clearings == l.clearings.Load() &&
		(!e.isTagged || e.tagInvalidations == l.tagInvalidations.Load() && time.Since(e.askedAt) < l.absentTTL)
}

// get returns an entry that is as good as Redis's answer, or nil.
func (l *localCache) get(key string) *entry {
	e, ok := l.entries.GetIfPresent(key)
	if ok && e.Way != nil && e.Way.LostAt() == nil && l.isVisible(e) && time.Since(e.askedAt) < e.recheckAfter {
		return e
	}
	return nil
}

// getInOutage returns an entry that was known to be right recently enough, or nil.
func (l *localCache) getInOutage(key string) *entry {
	e, ok := l.entries.GetIfPresent(key)
	if !ok || !l.isVisible(e) {
		return nil
	}
	grace := l.outageServing
	if e.status == Absent {
		grace = 0
	}
	if time.Since(e.askedAt)-grace >= e.life {
		return nil
	}
	if e.Way != nil && e.Way.LostAt() != nil && time.Since(*e.Way.LostAt()) >= l.outageServing {
		return nil
	}
	return e
}

func (l *localCache) begin(key string) *ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := &ticket{key: key, askedAt: time.Now(), clearings: l.clearings.Load(), tagInvalidations: l.tagInvalidations.Load()}
	l.tickets[key] = t
	return t
}

// end gives a ticket back, with what to keep, or nil.
func (l *localCache) end(t *ticket, e *entry) {
	// Held over the insert, so that an invalidation comes wholly before or after it.
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tickets[t.key] != t {
		return
	}
	delete(l.tickets, t.key)
	// An invalidation ahead of the reply on its own connection is of a change that the reply has seen.
	if e != nil && (t.invalidated.Way == nil || t.invalidated.Way == e.Way && t.invalidated.Number < e.Number) {
		e.ticket = *t
		l.entries.Set(t.key, e)
	}
}

// entryOf returns nil for an answer of a kind that is not kept.
func (l *localCache) entryOf(a *answer, place link.Place) *entry {
	e := &entry{status: a.outcome.status, stored: a.outcome.stored, isTagged: a.isTagged, Place: place, recheckAfter: a.time, life: a.time}
	switch e.status {
	case Hit:
		// Asking again half-way lets a read land in the server's early-refresh window.
		e.recheckAfter /= 2
	case Absent:
		e.recheckAfter, e.life = l.absentTTL, l.absentTTL
	case Null:
	default:
		return nil
	}
	return e
}

// forgetUnless drops an entry that Redis has just contradicted, ahead of its invalidation.
func (l *localCache) forgetUnless(key string, o *outcome) {
	if e, ok := l.entries.GetEntryQuietly(key); ok && (e.Value.status != o.status || e.Value.stored != o.stored) {
		l.entries.Invalidate(key)
	}
}

// Invalidate implements link.Listener.
func (l *localCache) Invalidate(key string, at link.Place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.tickets[key]; t != nil && (t.invalidated.Way == nil || t.invalidated.Way == at.Way) {
		t.invalidated = at
	} else {
		delete(l.tickets, key)
	}
	l.entries.Invalidate(key)
}

// forget is for this process's own write.
func (l *localCache) forget(key string) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.tickets, key)
		l.entries.Invalidate(key)
	}
}

// ForgetAll implements link.Listener.
func (l *localCache) ForgetAll() {
	if l != nil {
		l.clearings.Add(1)
	}
}

// forgetTagged hides every tagged answer, those still on their way too.
func (l *localCache) forgetTagged() {
	if l != nil {
		l.tagInvalidations.Add(1)
	}
}

// LocalEntries returns how many answers the local cache holds. It looks at each of them.
func (g *Guard) LocalEntries() (count int) {
	if g.local == nil {
		return 0
	}
	g.local.entries.CleanUp()
	for e := range g.local.entries.Values() {
		if g.local.isVisible(e) {
			count++
		}
	}
	return count
}
