package memory

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// keys are cached values, markers, leases and tags, with the default policy's times and no jitter.
type keys struct {
	filters
	entries map[string]*entry
	tags    map[string]tagChange
	// count orders all leases and writes. A token is the count at its making.
	count int64
}

type tagChange struct{ count, settleUntil int64 }

type entry struct {
	value                        any // nil for a marker
	tags                         []string
	freshUntil, keptUntil, early int64
	holder, leaseUntil           int64
	backoffUntil, settleUntil    int64
	changed                      int64 // the count of its last fill or invalidation
}

func (e *entry) outdate(now, soft int64) {
	if e.value == nil {
		soft = 0
	}
	e.freshUntil, e.keptUntil = min(e.freshUntil, now), min(e.keptUntil, now+soft)
}

func (k *keys) entry(c call) *entry {
	if k.entries[c.key()] == nil {
		k.entries[c.key()] = new(entry)
	}
	return k.entries[c.key()]
}

func (k *keys) get(c call) []any {
	if c.words[1] == "BRIEF" { // A full reply is as good.
		c = c.without(1)
	}
	isAbsent := false
	if len(c.words) > 1 && c.words[1] == "FILTER" {
		isAbsent, c = k.lacks(c.words[2], c.words[3], c.now), c.without(3)
	}
	c, _ = c.cut("CALLER")
	e, length := k.entry(c), c.number("LEASE", 3000)
	isFresh, isFree := c.now < e.freshUntil, c.now >= max(e.leaseUntil, e.backoffUntil)
	switch {
	// No follower is here, so a read that needs one loads.
	case c.has("MAXSTALE") && c.has("AFTER"):
		return []any{"BYPASS", nil, nil, 0}
	case c.has("MAXSTALE"):
		return []any{"UNCONFIRMED", nil, nil, 0}
	case isFresh && e.value == nil:
		return []any{"NULL", nil, nil, e.freshUntil - c.now, len(e.tags)}
	case isFresh || c.now < e.keptUntil && !c.has("FRESH"):
		reply := []any{"HIT", e.value, nil, e.freshUntil - c.now, len(e.tags), length}
		if !isFresh {
			reply[0], reply[3] = "STALE", c.now-e.freshUntil
		}
		if isFree && c.now >= e.freshUntil-e.early {
			reply[2] = k.lease(e, c.now+length)
		}
		return reply
	case isAbsent:
		return []any{"ABSENT", nil, nil, 0}
	case c.now < e.backoffUntil:
		return []any{"FAILED", nil, nil, e.backoffUntil - c.now}
	case isFree:
		return []any{"MISS", nil, k.lease(e, c.now+length), length}
	}
	return []any{"BUSY", nil, nil, e.leaseUntil - c.now}
}

func (k *keys) lease(e *entry, until int64) string {
	k.count++
	e.holder, e.leaseUntil = k.count, until
	return strconv.FormatInt(k.count, 10)
}

// setLease renews a lease, or with zero ends it.
func (k *keys) setLease(c call, length int64) int {
	e := k.entry(c)
	if c.now >= e.leaseUntil || numberOf(c.words[1]) != e.holder {
		return 0
	}
	e.leaseUntil, e.backoffUntil = c.now+length, c.now+c.number("BACKOFF", 0)
	return 1
}

func (k *keys) setValue(c call) any { return k.fill(c.without(1), c.words[1], 300_000) }

func (k *keys) setNull(c call) any {
	if c.words[1] == "DELETED" {
		return k.fill(c, nil, 86_400_000)
	}
	return k.fill(c, nil, 30_000)
}

func (k *keys) fill(c call, value any, usualTTL int64) any {
	c, tags := c.cut("TAGS")
	tags = tags[min(1, len(tags)):]
	e, granted := k.entry(c), c.number("TOKEN", k.count)
	isRefused, end := e.changed > granted, int64(forever)
	settles := []int64{e.settleUntil}
	for _, tag := range tags {
		isRefused, settles = isRefused || k.tags[tag].count > granted, append(settles, k.tags[tag].settleUntil)
	}
	if isRefused {
		if e.holder == granted {
			e.leaseUntil = 0
		}
		return nil
	}
	for _, until := range settles {
		if until > c.now {
			end = min(end, until)
		}
	}
	k.change(e)
	e.value, e.tags, e.early = value, tags, c.number("EARLY", 0)
	e.freshUntil = min(end, c.now+c.millis(1, usualTTL))
	e.keptUntil = min(end, e.freshUntil+c.number("STALE", 0))
	return "OK"
}

func (k *keys) change(e *entry) {
	k.count++
	e.changed, e.leaseUntil, e.backoffUntil = k.count, 0, 0
}

func (k *keys) invalidate(c call) int {
	c, filter := c.cut("FILTER")
	if filter != nil {
		k.add(filter[0], filter[1])
	}
	e := k.entry(c)
	k.change(e)
	e.outdate(c.now, c.number("SOFT", 0))
	e.settleUntil = max(e.settleUntil, c.now+c.number("SETTLE", 0))
	return 1
}

func (k *keys) invalidateTag(c call) string {
	k.count++
	k.tags[c.key()] = tagChange{k.count, max(k.tags[c.key()].settleUntil, c.now+c.number("SETTLE", 0))}
	for _, e := range k.entries {
		if slices.Contains(e.tags, c.key()) {
			e.outdate(c.now, c.number("SOFT", 0))
		}
	}
	return "OK"
}

var globEscape = regexp.MustCompile(`(?s)\\(.)`)

func (k *keys) scan(c call) []any {
	prefix := globEscape.ReplaceAllString(strings.TrimSuffix(c.text("MATCH"), "*"), "$1")
	found := []any{}
	for key := range k.entries {
		if strings.HasPrefix(key, prefix) {
			found = append(found, key)
		}
	}
	return []any{"0", found}
}
