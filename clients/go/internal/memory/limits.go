package memory

import "slices"

// limits are locks and rate limits.
type limits struct {
	locks map[string]heldLock
	uses  map[string][]use
	fence int64
}

type heldLock struct {
	token        string
	until, fence int64
}

type use struct{ at, cost int64 }

func (l *limits) lock(c call) any {
	held, token := l.locks[c.key()], c.text("TOKEN")
	if c.now >= held.until {
		l.fence++
		held = heldLock{token, c.now + c.millis(1, 0), l.fence}
		l.locks[c.key()] = held
	}
	if held.token != token {
		return nil
	}
	return []any{token, held.fence, held.until - c.now, 0}
}

// timeLeft is zero unless the call's token holds the lock.
func (l *limits) timeLeft(c call) int64 {
	if held := l.locks[c.key()]; held.token == c.words[1] {
		return max(0, held.until-c.now)
	}
	return 0
}

func (l *limits) verify(c call) []any {
	if held := l.locks[c.key()]; l.timeLeft(c) > 0 && c.has("RENEW") {
		held.until = c.now + c.number("RENEW", 0)
		l.locks[c.key()] = held
	}
	return []any{l.timeLeft(c), 0}
}

func (l *limits) unlock(c call) int {
	if l.timeLeft(c) == 0 {
		return 0
	}
	delete(l.locks, c.key())
	return 1
}

func (l *limits) throttle(c call) []any {
	left, window, cost := numberOf(c.words[1]), c.millis(2, 0), c.number("COST", 1)
	recent := slices.DeleteFunc(l.uses[c.key()], func(it use) bool { return it.at+window <= c.now })
	l.uses[c.key()] = recent
	for _, it := range recent {
		left -= it.cost
	}
	if cost <= left {
		l.uses[c.key()] = append(recent, use{c.now, cost})
		return []any{1, left - cost, 0}
	}
	retryAfter, freed := window, left
	for _, it := range recent {
		if freed += it.cost; cost <= freed {
			retryAfter = it.at + window - c.now
			break
		}
	}
	return []any{0, max(left, 0), retryAfter}
}
