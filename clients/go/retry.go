package redisguard

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"example.com/redisguard/internal/link"
)

const (
	firstRetryPause   = 50 * time.Millisecond
	longestRetryPause = time.Second
	retriesAtOnce     = 512
)

// conclude takes the result of a write's first attempt, and returns it.
func (g *Guard) conclude(w write, result error) error {
	if errors.Is(result, ErrUnavailable) && g.pending.keep(g, w) {
		g.link.Go(g.retry)
	}
	g.forget(w)
	return result
}

// forget keeps later callers from an answer that is older than the write, kept or on its way.
func (g *Guard) forget(w write) {
	switch w.kind {
	case rowWrite:
		for _, prefix := range w.table.keys.Prefixes() {
			key := w.table.keys.KeyUnder(prefix, w.name)
			g.local.forget(key)
			g.flights.detach(key)
		}
	// No reply names its tags, and a load has none until it ends.
	case tagWrite:
		g.local.forgetTagged()
		g.flights.detachAll()
	case clearWrite:
		g.local.ForgetAll()
		g.flights.detachAll()
	}
}

// retry ends when nothing is pending, or the Guard is closed.
func (g *Guard) retry() {
	for pause := firstRetryPause; !g.pending.endRetries() && link.Sleep(g.link.Life, pause); {
		pause = min(2*pause, longestRetryPause)
		// Other processes serve old values until this is done, so the end of an outage must not find a long pause.
		if g.link.IsDown() || g.retryRound(g.link.Life, g.pending.list()) {
			pause = firstRetryPause
		}
	}
}

// retryRound is true if any write was made.
func (g *Guard) retryRound(ctx context.Context, writes []write) (hasProgressed bool) {
	// So that the keys of one dead node cannot always come first.
	rand.Shuffle(len(writes), func(i, j int) { writes[i], writes[j] = writes[j], writes[i] })
	byKind := make(map[writeKind][]write)
	for _, w := range writes {
		byKind[w.kind] = append(byKind[w.kind], w)
	}
	var refusal error
	settle := func(w write, err error) bool {
		if err == nil {
			// In this order, so that no answer from before the write outlasts the bypass.
			g.forget(w)
			g.pending.settle(w)
			hasProgressed = true
		} else if !errors.Is(err, ErrUnavailable) && ctx.Err() == nil {
			refusal = err
		}
		return err == nil
	}
	for rows := range slices.Chunk(byKind[rowWrite], retriesAtOnce) {
		isTaking := false
		// Always hard: a late marker could hide a row that was created again.
		for i, err := range g.announce(ctx, rows, change{}) {
			isTaking = settle(rows[i], err) || isTaking
		}
		if !isTaking {
			break
		}
	}
	for _, w := range byKind[tagWrite] {
		// Each goes to every primary, so the rest would fare no better.
		if !settle(w, g.invalidateTag(ctx, w)) {
			break
		}
	}
	for _, w := range byKind[suspendWrite] {
		settle(w, worstOf(g.link.Send(ctx, forEach(w.table.keys.Filters, "GUARD.BFSUSPEND", "LOST"), nil)))
	}
	for _, w := range byKind[clearWrite] {
		if !g.pending.owesSuspension(w.table) && settle(w, w.table.clear(ctx)) {
			w.table.clearAgainWhenSettled()
		}
	}
	if refusal != nil {
		g.log.Warn("redisguard: a pending write was refused, and will be tried again", "error", refusal)
	}
	return hasProgressed
}
