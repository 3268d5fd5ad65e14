package redisguard

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

type writeKind int

const (
	rowWrite writeKind = iota
	tagWrite
	suspendWrite // opens the gate of a filter that lacks dropped ids
	clearWrite
	writeKinds
)

type write struct {
	kind  writeKind
	table *table
	name  string // the id or the tag
	tag   TagOptions
	// number keeps an attempt from settling a write that came after it began.
	number uint64
}

// subject is what there is one write for.
type subject struct {
	kind writeKind
	name string
}

func (w write) subject() subject {
	switch w.kind {
	case rowWrite:
		return subject{w.kind, w.table.keys.Key(w.name)}
	case suspendWrite:
		return subject{w.kind, w.table.keys.Filters[0]}
	case clearWrite:
		return subject{w.kind, w.table.keys.Prefix}
	}
	return subject{w.kind, w.name}
}

// after returns one write that does the work of both.
func (w write) after(earlier write) write {
	if w.kind == rowWrite && w.table.keys.Filter == "" {
		return earlier
	}
	// Zero, which is hard, is the least soft.
	w.tag = TagOptions{Soft: min(w.tag.Soft, earlier.tag.Soft), Settle: max(w.tag.Settle, earlier.tag.Settle)}
	return w
}

// pending holds the writes that Redis has not taken yet. Reads bypass whatever those would change.
type pending struct {
	// These change under the lock, and spare reads from taking it.
	counts  [writeKinds]atomic.Int64
	dropped atomic.Uint64

	mu             sync.Mutex
	writes         map[subject]write
	issued         uint64
	isBeingRetried bool
}

// keep is true if the caller must start the retries. Past the capacity, whole caches are cleared instead.
func (p *pending) keep(g *Guard, w write) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, isKnown := p.writes[w.subject()]
	switch isFull := !isKnown && g.PendingWrites() >= g.options.PendingWrites; {
	case isFull && w.kind == rowWrite:
		if w.table.keys.Filter != "" {
			p.insert(write{kind: suspendWrite, table: w.table})
		}
		p.overflow(g, w.table)
	case isFull && w.kind == tagWrite:
		p.overflow(g, g.allTables()...)
	default:
		p.insert(w)
	}
	mustStart := !p.isBeingRetried
	p.isBeingRetried = true
	return mustStart
}

func (p *pending) overflow(g *Guard, tables ...*table) {
	p.dropped.Add(1)
	for _, t := range tables {
		if !p.has(subject{clearWrite, t.keys.Prefix}) {
			g.log.Error("redisguard: writes are being dropped: the cache is bypassed until it has been cleared",
				"cache", t.keys.Prefix, "pending", g.PendingWrites())
		}
		p.insert(write{kind: clearWrite, table: t})
	}
}

func (p *pending) insert(w write) {
	if earlier, ok := p.writes[w.subject()]; ok {
		w = w.after(earlier)
	} else {
		p.counts[w.kind].Add(1)
	}
	p.issued++
	w.number = p.issued
	p.writes[w.subject()] = w
}

func (p *pending) has(s subject) bool {
	_, ok := p.writes[s]
	return ok
}

func (p *pending) list() []write {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.writes))
}

// endRetries is true if there is nothing to retry. The next write that is kept starts them again.
func (p *pending) endRetries() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isBeingRetried = len(p.writes) > 0
	return !p.isBeingRetried
}

func (p *pending) settle(w write) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.writes[w.subject()].number == w.number {
		delete(p.writes, w.subject())
		p.counts[w.kind].Add(-1)
	}
}

func (p *pending) covers(t *table, key string) bool {
	if p.isEmpty() {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.has(subject{rowWrite, key}) || p.has(subject{clearWrite, t.keys.Prefix})
}

func (p *pending) size() int { return int(p.counts[rowWrite].Load() + p.counts[tagWrite].Load()) }

// isEmpty leaves out suspensions, since each comes with a clear that is made after it.
func (p *pending) isEmpty() bool { return p.size() == 0 && p.counts[clearWrite].Load() == 0 }

func (p *pending) hasTags() bool { return p.counts[tagWrite].Load() > 0 }

func (p *pending) owesSuspension(t *table) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return t.keys.Filter != "" && p.has(write{kind: suspendWrite, table: t}.subject())
}
