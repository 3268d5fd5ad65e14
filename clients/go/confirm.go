package redisguard

import (
	"time"

	"example.com/redisguard/internal/link"
)

func (g *Guard) confirms() bool { return g.options.Confirmations > 0 }

func (v view) needsConfirming(a *answer) bool {
	return a.outcome.status == Absent && a.time > 0 && v.guard.confirms()
}

// confirm settles the ids that a marked filter lacks. That filter is a little behind the database, so
// an id is Absent only once a mark is later than the start of the read.
func (r *read) confirm() error {
	open := r.unsettled
	r.unsettled = nil
	if !r.guard.confirmPermits.tryAcquire() {
		r.counters.unconfirmed.Add(uint64(len(open)))
		for _, it := range open {
			r.finish(it, outcome{status: Absent}, false)
		}
		return nil
	}
	start := time.Now()
	doubted := r.awaitMark(open, start.Add(r.guard.options.ConfirmWait))
	r.deadline = r.deadline.Add(time.Since(start))
	for _, it := range doubted {
		it.isPastFilter = true
	}
	return r.askAndSettle(doubted)
}

// awaitMark gives its permit back, and returns the items that may have a row after all.
func (r *read) awaitMark(open []*item, deadline time.Time) (doubted []*item) {
	defer r.guard.confirmPermits.release()
	for len(open) > 0 && link.Sleep(r.ctx, min(r.guard.options.ConfirmInterval, time.Until(deadline))) {
		checks := make([]link.Command, len(open))
		for i, it := range open {
			checks[i] = link.Command{"GUARD.BFCHECK", r.keys.FilterFor(it.id), it.id, "AGE"}
		}
		waited := time.Since(r.begun).Truncate(time.Millisecond)
		var still []*item
		for i, reply := range r.guard.link.Send(r.ctx, checks, nil) {
			switch word, age := parseGate(reply); {
			case word != "ABSENT":
				doubted = append(doubted, open[i])
			case age < waited:
				r.finish(open[i], outcome{status: Absent}, true)
			default:
				still = append(still, open[i])
			}
		}
		if open = still; !time.Now().Before(deadline) {
			break
		}
	}
	return append(doubted, open...)
}
