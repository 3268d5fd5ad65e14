package redisguard

import (
	"cmp"
	"context"
	"time"

	"example.com/redisguard/internal/link"
)

// item is one id of a read.
type item struct {
	id, key string
	index   int // among the loader's ids
	question
	answer  answer // its token is owed to the server until it is ""
	outcome outcome

	flight *flight // while this read leads or follows it
	ticket *ticket
	// hasRemoved is set once the read has spent its one removal of an undecodable value.
	hasRemoved bool
	// after is what its barrier gave, once it has waited for one.
	after string
}

// read is one call of Get or GetMany. It leads the keys that nobody in this process is reading, then
// follows the others. It never waits while it holds a lease, so batches cannot deadlock.
type read struct {
	view
	ctx    context.Context
	source loader
	outer  *frame
	// isAsked is set while the one item is as tryHit left it.
	isAsked bool

	askedAt, deadline time.Time
	// The present round: when it began, and what it leads. Of those, some are being loaded by another
	// process, and some need a barrier.
	begun                time.Time
	led, busy, unsettled []*item
}

// read gives each item an outcome. Their ids must differ.
func (v view) read(ctx context.Context, open []*item, source loader) error {
	now, isAsked := time.Now(), len(open) == 1 && open[0].flight != nil
	if isAsked {
		now = open[0].flight.begun
	} else if err := cmp.Or(v.misuse, v.guard.checkCall(ctx)); err != nil {
		return err
	}
	r := read{
		view: v, ctx: ctx, source: source, outer: frameOf(ctx), isAsked: isAsked,
		askedAt: now, begun: now, deadline: now.Add(v.maxWait),
	}
	for {
		followed := r.joinFlights(open)
		err := r.lead()
		if err == nil {
			open, err = r.follow(followed)
		}
		if err != nil || len(open) == 0 {
			return err
		}
		r.begun = time.Now()
	}
}

func (r *read) joinFlights(open []*item) (followed []*item) {
	if r.isAsked {
		r.led = open
		return nil
	}
	r.led = make([]*item, 0, len(open))
	for _, it := range open {
		it.key = r.keys.Key(it.id)
		isLeader := true
		// A flight's leader may be waiting for the loader that we are in, or for its turn.
		if r.outer.holdsKey(r.guard, it.key) || r.outer.holdsOutageTurn(r.guard) {
			it.flight = new(flight)
		} else {
			it.flight, isLeader = r.guard.flights.join(r.route(it.key), r.begun, r.times.loadLimit())
		}
		if isLeader {
			r.led = append(r.led, it)
		} else {
			followed = append(followed, it)
		}
	}
	return followed
}

// follow returns the items whose leader's outcome is not good for this caller.
func (r *read) follow(followed []*item) (again []*item, err error) {
	if len(followed) == 0 {
		return nil, nil
	}
	// The leader may need a whole timeout to find that Redis is down, and two barriers.
	slack := r.guard.link.Timeout + 2*r.guard.barriers.wait
	patience, cancel := context.WithTimeout(context.Background(), max(time.Until(r.deadline), 0)+slack)
	defer cancel()
	for _, it := range followed {
		select {
		case <-it.flight.arrival.done:
		case <-r.ctx.Done():
			return nil, r.ctx.Err()
		case <-patience.Done():
		}
		select {
		case <-it.flight.arrival.done:
		default:
			it.outcome = outcome{status: Busy}
			continue
		}
		landing := &it.flight.arrival.landing
		it.outcome = landing.outcome
		switch {
		case !landing.isGoodFor(r.caller, r.askedAt) || !r.decodes(&it.outcome):
			again = append(again, it)
		case landing.err != nil:
			return nil, landing.err
		}
	}
	return again, nil
}

func (r *read) lead() error {
	defer r.abandon()
	err := r.askAndSettle(r.led)
	for err == nil {
		switch {
		case len(r.unsettled) > 0:
			err = r.confirm()
		case len(r.busy) > 0 && time.Now().Before(r.deadline):
			err = r.wait()
		default:
			for _, it := range r.busy {
				r.finish(it, outcome{status: Busy, retryAfter: it.answer.time}, false)
			}
			r.busy = nil
			return nil
		}
	}
	return err
}

// abandon is for an error, a cancellation or a panic: leases go back, and followers try for themselves.
func (r *read) abandon() {
	r.giveBack(r.led)
	for _, it := range r.led {
		if it.flight != nil {
			r.land(it, landing{}, false)
		}
	}
}

// wait blocks for one key, and then asks for the others again: their loads ran meanwhile.
func (r *read) wait() error {
	first, rest := r.busy[0], r.busy[1:]
	r.busy = nil
	epoch, shunsTagged := r.guard.link.Epoch.Load(), r.guard.pending.hasTags()
	if err := r.awaitFill(r.ctx, first, r.deadline); err != nil {
		return err
	}
	// In a new epoch, the answer may be from a primary that has been replaced.
	a := &first.answer
	isFit := a.verdict == miss || a.verdict == unguarded || a.verdict == unconfirmed ||
		a.verdict == ready && epoch == r.guard.link.Epoch.Load() &&
			a.outcome.status != Absent && !(shunsTagged && a.isTagged) && r.decodes(&a.outcome)
	if !isFit {
		r.giveBack([]*item{first})
		return r.askAndSettle(append(rest, first))
	}
	if err := r.settle([]*item{first}); err != nil {
		return err
	}
	return r.askAndSettle(rest)
}

func (r *read) askAndSettle(items []*item) error {
	for open := items; len(open) > 0; {
		var err error
		if open, err = r.askOnce(open); err != nil {
			return err
		}
	}
	return r.settle(items)
}

// askOnce returns the items to ask again.
func (r *read) askOnce(items []*item) (again []*item, err error) {
	isScreened := false
	if r.guard.local != nil {
		r.takeTickets(items)
		defer func() { r.keepAnswers(items, isScreened) }()
	}
	shunsTagged := r.guard.pending.hasTags()
	asked := make([]*item, 0, len(items))
	for _, it := range items {
		switch {
		case r.isAsked:
			r.isAsked = false
		case r.guard.pending.covers(r.table, it.key) || r.outer.holdsKey(r.guard, it.key):
			it.answer = answer{verdict: unguarded}
			continue
		case r.maxStaleness == consistent && it.after == "":
			it.answer = answer{verdict: unconfirmed, barrier: r.keys.Prefix}
			continue
		default:
			r.pose(it)
		}
		asked = append(asked, it)
	}
	if err := r.ask(r.ctx, asked); err != nil {
		return nil, err
	}
	again, isScreened = r.screen(asked, shunsTagged), true
	return again, nil
}

// screen takes away the answers that this process must not serve, and returns the items to ask again.
func (r *read) screen(asked []*item, shunsTagged bool) (again []*item) {
	for _, it := range asked {
		switch a := &it.answer; {
		case shunsTagged && a.isTagged:
		case r.decodes(&a.outcome):
			continue
		case !it.hasRemoved && r.guard.link.Call(r.ctx, link.Command{"GUARD.INVALIDATE", it.key}).Err == nil:
			it.hasRemoved = true
			again = append(again, it)
		}
		r.giveBack([]*item{it})
		it.answer = answer{verdict: unguarded}
	}
	return again
}

// decodes gives an outcome its caller's own value, and is false if that fails.
func (r *read) decodes(o *outcome) bool {
	if !o.status.hasValue() {
		return true
	}
	var err error
	if o.value, err = r.decode(o.stored); err != nil {
		r.guard.log.DebugContext(r.ctx, "redisguard: a value cannot be decoded", "cache", r.keys.Prefix, "error", err)
	}
	return err == nil
}

// settle finishes every item that need not wait, loading where it must.
func (r *read) settle(items []*item) error {
	var w work
	for _, it := range items {
		switch a := &it.answer; {
		case a.verdict == busy:
			r.busy = append(r.busy, it)
		case a.verdict == miss:
			w.leased = append(w.leased, it)
		case a.verdict == unguarded:
			if kept, ok := r.keptInOutage(it); ok {
				r.finish(it, kept, false)
			} else {
				w.unguarded = append(w.unguarded, it)
			}
		case a.verdict == unconfirmed:
			r.unsettled = append(r.unsettled, it)
		default:
			if a.token != "" {
				w.refreshes = append(w.refreshes, it)
			}
			r.finish(it, a.outcome, false)
		}
	}
	if len(w.refreshes) > 0 && !r.refreshesInline {
		r.refreshInBackground(r.ctx, r.source, w.refreshes)
		w.refreshes = nil
	}
	if len(w.leased)+len(w.unguarded)+len(w.refreshes) == 0 {
		return nil
	}
	return r.load(w)
}

// finish takes isOutdated for an outcome that is no good to callers who asked after this round began.
func (r *read) finish(it *item, o outcome, isOutdated bool) {
	it.outcome = o
	if o.status.hasValue() || o.status.saysNoRow() {
		isOutdated = isOutdated || r.isDated(o.status.saysNoRow())
	}
	r.land(it, landing{outcome: o, caller: r.caller}, isOutdated)
}

func (r *read) land(it *item, l landing, isOutdated bool) {
	if isOutdated {
		l.goodIfAskedBy = r.begun
	}
	r.guard.flights.land(it.flight, &l)
	it.flight = nil
}
