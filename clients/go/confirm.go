package redisguard

import (
	"cmp"
	"strings"
	"sync/atomic"
	"time"
)

// followed is whether a cache's replies name a barrier. Until one with no value has come, that is not known.
// It is remembered: a node that has restarted empty, or is new to a cluster, does not know.
type followed struct {
	yes, no atomic.Bool
	prefix  atomic.Value
}

// prefixOf is the followed prefix of a key, given its reply. An empty name ends the following.
func (f *followed) prefixOf(key string, a *answer) string {
	if a.namesBarrier {
		f.prefix.Store(a.barrier)
		f.yes.Store(a.barrier != "")
	}
	if prefix, _ := f.prefix.Load().(string); strings.HasPrefix(key, prefix) {
		return prefix
	}
	return ""
}

func (f *followed) note(isFollowed bool) {
	if isFollowed {
		f.yes.Store(true)
	} else {
		f.no.Store(true)
	}
}

func (f *followed) isPossible() bool { return f.yes.Load() || !f.no.Load() }

func (g *Guard) confirms() bool { return g.options.Confirmations > 0 }

// doubt makes an item's answer unconfirmed if it stands only after a barrier.
func (v view) doubt(it *item) {
	a := &it.answer
	if a.outcome.status.hasValue() {
		return
	}
	a.barrier = v.followed.prefixOf(it.key, a)
	// With a gate, the key's node cannot know the mark's age.
	if a.outcome.status == Absent && max(a.time, it.markAge) > 0 {
		a.barrier = cmp.Or(a.barrier, it.filter)
	}
	v.followed.note(a.barrier != "")
	isChecked := it.after != "" && !it.isReadOnly
	if a.verdict == unconfirmed || a.outcome.status.saysNoRow() && a.barrier != "" && v.guard.confirms() && !isChecked {
		*a = answer{verdict: unconfirmed, barrier: cmp.Or(a.barrier, v.keys.Prefix)}
	}
}

// isDated reports whether what a read has found is of no use to a caller who began after it.
func (v view) isDated(hasNoRow bool) bool {
	return v.maxStaleness != "" || hasNoRow && v.guard.confirms() && v.followed.isPossible()
}

// confirm reads the unconfirmed items again, each with its barrier's proof or with none.
func (r *read) confirm() error {
	open := r.unsettled
	r.unsettled = nil
	keys := make([]string, len(open))
	for i, it := range open {
		keys[i] = it.answer.barrier
	}
	start := time.Now()
	proofs, err := r.guard.barriers.pass(r.ctx, keys)
	if err != nil {
		return err
	}
	r.deadline = r.deadline.Add(time.Since(start))
	for i, it := range open {
		if it.after = cmp.Or(proofs[keys[i]], noProof); it.after == noProof {
			r.counters.unconfirmed.Add(1)
		}
	}
	return r.askAndSettle(open)
}
