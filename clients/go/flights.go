package redisguard

import (
	"hash/maphash"
	"sync"
	"time"
)

// flights are the reads under way in this process, so that callers of one key share one request.
type flights struct {
	seed    maphash.Seed
	stripes [256]stripe
}

// stripe seldom has more than one flight. One lock and one map for all slow concurrent hits.
type stripe struct {
	mu     sync.Mutex
	first  *flight
	others map[route]*flight
}

// route keeps reads apart that do not ask the same.
type route struct {
	key, maxStaleness string
	isFresh           bool
}

type flight struct {
	route   route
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

func (f *flights) stripeOf(key string) *stripe {
	return &f.stripes[maphash.String(f.seed, key)%uint64(len(f.stripes))]
}

// join begins a new flight in place of one that is older than limit, which may never land.
func (f *flights) join(r route, now time.Time, limit time.Duration) (joined *flight, isLeader bool) {
	s := f.stripeOf(r.key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if joined = s.find(r); joined == nil || now.Sub(joined.begun) >= limit {
		s.remove(joined)
		joined = &flight{route: r, begun: now}
		s.add(joined)
		return joined, true
	}
	if joined.arrival == nil {
		joined.arrival = &arrival{done: make(chan struct{})}
	}
	return joined, false
}

func (f *flights) land(led *flight, l *landing) {
	s := f.stripeOf(led.route.key)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(led)
	if led.arrival != nil {
		led.arrival.landing = *l
		led.arrival.landing.outcome.value = nil
		close(led.arrival.done)
	}
}

// detach is for after a write: later callers must not join a read that began before it.
func (f *flights) detach(key string) {
	s := f.stripeOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	// No later caller takes the outcome of a read with MaxStaleness in any case.
	s.remove(s.find(route{key: key}))
	s.remove(s.find(route{key: key, isFresh: true}))
}

func (f *flights) detachAll() {
	for i := range f.stripes {
		s := &f.stripes[i]
		s.mu.Lock()
		s.first, s.others = nil, nil
		s.mu.Unlock()
	}
}

func (s *stripe) find(r route) *flight {
	if s.first != nil && s.first.route == r {
		return s.first
	}
	return s.others[r]
}

func (s *stripe) add(f *flight) {
	switch {
	case s.first == nil:
		s.first = f
	case s.others == nil:
		s.others = map[route]*flight{f.route: f}
	default:
		s.others[f.route] = f
	}
}

// remove takes nil too, or a flight that is no longer there.
func (s *stripe) remove(f *flight) {
	if s.first == f {
		s.first = nil
	} else if f != nil && s.others[f.route] == f {
		delete(s.others, f.route)
	}
}
