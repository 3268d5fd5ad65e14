package redisguard

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"example.com/redisguard/internal/link"
)

const (
	// noProof is for AFTER, from a read that has passed no barrier.
	noProof = "none"
	// With confirming off, MaxStaleness still needs its barriers.
	sparePermits = 65_535
)

// barriers share GUARD.AWAIT: one is in flight for each key that is awaited, and a read takes the next.
// The one in flight was sent before the read asked, and so may not cover a commit that it must see.
type barriers struct {
	link           *link.Link
	wait, interval time.Duration
	permits        semaphore

	mu sync.Mutex
	// next has each key that has a sender, with nil until a read has joined the barrier that it sends next.
	next   map[string]*barrier
	warned sync.Map
}

type barrier struct {
	done  chan struct{}
	proof string // written before done closes; "" if it failed
}

func newBarriers(way *link.Link, options Options) *barriers {
	return &barriers{
		link:     way,
		wait:     min(options.ConfirmWait, link.LongestServerWait),
		interval: options.ConfirmInterval,
		permits:  make(semaphore, cmp.Or(options.Confirmations, sparePermits)),
		next:     make(map[string]*barrier),
	}
}

// pass returns, for each key, the proof of a barrier that was sent after this call, or "". A batch takes one permit.
func (b *barriers) pass(ctx context.Context, keys []string) (map[string]string, error) {
	if b.link.IsDown() || !b.permits.tryAcquire() {
		return nil, nil
	}
	defer b.permits.release()
	proofs := make(map[string]string)
	for key, joined := range b.joinNext(keys) {
		select {
		case <-joined.done:
			proofs[key] = joined.proof
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return proofs, nil
}

func (b *barriers) joinNext(keys []string) map[string]*barrier {
	joined := make(map[string]*barrier)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, key := range keys {
		next, hasSender := b.next[key]
		if next == nil {
			next = &barrier{done: make(chan struct{})}
			b.next[key] = next
		}
		if !hasSender {
			b.link.Go(func() { b.sendAll(key) })
		}
		joined[key] = next
	}
	return joined
}

func (b *barriers) sendAll(key string) {
	for next := b.takeNext(key); next != nil; next = b.takeNext(key) {
		freeAt := time.Now().Add(b.interval)
		next.proof = b.send(key)
		close(next.done)
		if rest := time.Until(freeAt); rest > 0 {
			link.Sleep(b.link.Life, rest)
		}
	}
}

// takeNext returns nil if nobody has joined it, which ends the key's sender.
func (b *barriers) takeNext(key string) *barrier {
	b.mu.Lock()
	defer b.mu.Unlock()
	next := b.next[key]
	if b.next[key] = nil; next == nil {
		delete(b.next, key)
	}
	return next
}

func (b *barriers) send(key string) (proof string) {
	reply := b.link.CallApart(key, b.wait, link.Command{"GUARD.AWAIT", key, link.Milliseconds(b.wait)})
	items, err := reply.Array(2)
	if err == nil {
		if items[0] != "UNFOLLOWED" {
			proof, _ = items[1].(string)
			return proof
		}
		err = errors.New("no follower has that prefix")
	}
	if errors.Is(err, ErrUnavailable) {
		b.link.Log.Debug("redisguard: a barrier failed", "key", key, "error", err)
	} else if _, hasWarned := b.warned.LoadOrStore(key, true); !hasWarned {
		b.link.Log.Warn("redisguard: reads cannot be confirmed, so they load", "key", key, "error", err)
	}
	return ""
}
