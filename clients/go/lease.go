package redisguard

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"example.com/redisguard/internal/link"
)

// keepAlive renews the items' leases every third of their length, until stop.
func (t *table) keepAlive(items []*item) (stop func()) {
	if len(items) == 0 {
		return func() {}
	}
	renewals := make([]link.Command, len(items))
	first, period := Forever, Forever
	for i, it := range items {
		length := it.answer.time
		if it.answer.verdict != miss {
			// A reply with a value does not give the lease's length, so it is set at once.
			length, first = cmp.Or(t.times.lease, defaultLease), 0
		}
		renewals[i] = link.Command{"GUARD.RENEW", it.key, it.answer.token, link.Milliseconds(length)}
		period = min(period, max(length/3, time.Millisecond))
	}
	ctx, stop := context.WithCancel(t.guard.link.Life)
	go func() {
		// A renewal that fails is not final: the next may arrive in time.
		for pause := min(first, period); link.Sleep(ctx, pause); pause = period {
			replies := t.guard.link.Send(ctx, renewals, nil)
			if !slices.ContainsFunc(replies, func(reply link.Reply) bool { return !reply.Is(0) }) {
				return
			}
		}
	}()
	return stop
}

// takeUnlocks returns the commands that end the leases still owed, which are then owed no more.
func takeUnlocks(items []*item) (unlocks []link.Command) {
	for _, it := range items {
		if it.answer.token != "" {
			unlocks = append(unlocks, link.Command{"GUARD.UNLOCK", it.key, it.answer.token})
			it.answer.token = ""
		}
	}
	return unlocks
}

// giveBack does not wait. Leases that cannot be given back lapse by themselves.
func (t *table) giveBack(items []*item) { t.guard.link.SendAndForget(takeUnlocks(items)...) }

// release is false if a token no longer held.
func (t *table) release(ctx context.Context, items []*item) bool {
	replies := t.guard.link.Send(context.WithoutCancel(ctx), takeUnlocks(items), nil)
	return !slices.ContainsFunc(replies, func(reply link.Reply) bool { return reply.Is(0) })
}

// reportFailure starts the back-off. The breaker counts all reports under one batch name as one failure.
func (t *table) reportFailure(ctx context.Context, items []*item) {
	ctx = context.WithoutCancel(ctx)
	unlocks, batch := takeUnlocks(items), randomToken()
	reports := make([]link.Command, len(unlocks))
	for i := range unlocks {
		unlocks[i] = unlocks[i].Timed("BACKOFF", t.backoff)
		if reports[i] = unlocks[i]; t.backoff > 0 && len(unlocks) > 1 {
			reports[i] = unlocks[i].And("BATCH", batch)
		}
	}
	var again []link.Command
	for i, reply := range t.guard.link.Send(ctx, reports, nil) {
		if link.IsUnknownOption(reply.Err, "BATCH") {
			again = append(again, unlocks[i])
		}
	}
	t.guard.link.Send(ctx, again, nil)
}

// fill stores each item's row, even if the caller has gone: the database has done the work.
func (t *table) fill(ctx context.Context, items []*item, rows []row) ([]loaded, *failure) {
	fills := make([]link.Command, len(items))
	for i, it := range items {
		fills[i] = t.fillCommand(it, rows[i])
	}
	results := make([]loaded, len(items))
	var uncached, rejected error
	for i, reply := range t.guard.link.Send(context.WithoutCancel(ctx), fills, nil) {
		results[i].outcome = rows[i].outcome
		switch {
		case reply.Err == nil:
			items[i].answer.token = ""
			results[i].isOutdated = reply.Value == nil || reply.Is(0)
		// A server that is down or full costs the caching, not the row.
		case errors.Is(reply.Err, ErrUnavailable) || link.Code(reply.Err) == "OOM":
			uncached = reply.Err
		default:
			rejected = reply.Err
		}
	}
	t.giveBack(items)
	if uncached != nil {
		t.guard.log.WarnContext(ctx, "redisguard: a loaded row was not cached", "error", uncached)
	}
	if rejected != nil {
		return nil, &failure{err: rejected, isShared: true}
	}
	return results, nil
}

func (t *table) fillCommand(it *item, r row) link.Command {
	if r.noStore {
		return link.Command{"GUARD.UNLOCK", it.key, it.answer.token}
	}
	fill := link.Command{"GUARD.SETNULL", it.key}
	if r.outcome.status == Null {
		fill = withTime(fill, cmp.Or(min(r.ttl, longestMarker), t.times.null))
	} else {
		fill = link.Command{"GUARD.SETJITTER", it.key, r.outcome.stored}
		fill = withTime(withTime(fill, cmp.Or(r.ttl, t.times.ttl)), t.times.jitter).Timed("EARLY", t.times.early)
		if t.times.stale == Forever {
			fill = fill.And("STALE", "FOREVER")
		} else {
			fill = fill.Timed("STALE", t.times.stale)
		}
	}
	fill = fill.And("TOKEN", it.answer.token)
	if len(r.tags) > 0 {
		fill = fill.And("TAGS", len(r.tags))
		for _, tag := range r.tags {
			fill = fill.And(tag)
		}
	}
	return fill
}

func withTime(command link.Command, d time.Duration) link.Command {
	if d == 0 {
		return command
	}
	return command.And(link.Milliseconds(d))
}

// randomToken makes a retry safe, and frees what was granted unseen.
func randomToken() string {
	var bytes [16]byte
	rand.Read(bytes[:])
	return hex.EncodeToString(bytes[:])
}
