package redisguard

import (
	"sync"
	"time"
)

// flights are the reads under way in this process, so that callers of one key share one request.
type flights struct {
	mu     sync.Mutex
	flying map[route]*flight
}

// route keeps reads apart that do not ask the same.
type route struct {
	key, maxStaleness string
	isFresh           bool
}

type flight struct {
	begun   time.Time
	arrival *arrival // made by the first follower
}

// arrival is written by the leader before done closes, and read by its followers afterwards.
type arrival struct {
	done    chan struct{}
	landing landing
}

// landing has neither a status nor an error if the leader gave up. Its followers then try for themselves.
type landing struct {
	outcome outcome
	err     error
	caller  string
	// Set if the row changed during the load, or may have since: whoever asked later may have seen that.
	goodIfAskedBy time.Time
}

func (l *landing) isGoodFor(caller string, askedAt time.Time) bool {
	isPersonal := l.outcome.status == Limited || l.outcome.status == Challenge
	switch {
	case l.outcome.status == 0 && l.err == nil, isPersonal && l.caller != caller:
		return false
	}
	return l.goodIfAskedBy.IsZero() || askedAt.Before(l.goodIfAskedBy)
}

// join begins a new flight in place of one that is older than limit, which may never land.
func (f *flights) join(r route, now time.Time, limit time.Duration) (joined *flight, isLeader bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if joined = f.flying[r]; joined == nil || now.Sub(joined.begun) >= limit {
		joined = &flight{begun: now}
		f.flying[r] = joined
		return joined, true
	}
	if joined.arrival == nil {
		joined.arrival = &arrival{done: make(chan struct{})}
	}
	return joined, false
}

func (f *flights) land(r route, led *flight, l *landing) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.flying[r] == led {
		delete(f.flying, r)
	}
	if led.arrival != nil {
		led.arrival.landing = *l
		led.arrival.landing.outcome.value = nil
		close(led.arrival.done)
	}
}

// detach is for after a write: later callers must not join a read that began before it.
func (f *flights) detach(key string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// No later caller takes the outcome of a read with MaxStaleness in any case.
	delete(f.flying, route{key: key})
	delete(f.flying, route{key: key, isFresh: true})
}

func (f *flights) detachAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.flying)
}
