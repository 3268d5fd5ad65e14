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
	renewals := make([]link.Command, len(items))
	period := Forever
	for i, it := range items {
		renewals[i] = link.Command{"GUARD.RENEW", it.key, it.answer.token, link.Milliseconds(it.answer.lease)}.Timed("LIMIT", t.times.load)
		period = min(period, max(it.answer.lease/3, time.Millisecond))
	}
	// A renewal that fails is not final: the next may arrive in time.
	return t.guard.link.Repeat(renewals, period, func(reply link.Reply) bool { return reply.Is(0) })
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
	reports, batch := takeUnlocks(items), randomToken()
	for i := 0; t.backoff > 0 && i < len(reports); i++ {
		reports[i] = reports[i].Timed("BACKOFF", t.backoff).And("BATCH", batch)
	}
	t.guard.link.Send(context.WithoutCancel(ctx), reports, nil)
}

// fill stores each item's row, even if the caller has gone: the database has done the work. It notes
// in the rows which are outdated.
func (t *table) fill(ctx context.Context, items []*item, rows []row) *failure {
	fills := make([]link.Command, len(items))
	for i, it := range items {
		fills[i] = t.fillCommand(it, rows[i])
	}
	var uncached, rejected error
	for i, reply := range t.guard.link.Send(context.WithoutCancel(ctx), fills, nil) {
		switch {
		case reply.Err == nil:
			items[i].answer.token = ""
			rows[i].isOutdated = reply.Value == nil || reply.Is(0)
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
		return &failure{err: rejected, isShared: true}
	}
	return nil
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
