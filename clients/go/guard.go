// Package redisguard reads a database through Redis and its guard module, on go-redis.
//
// Make one [Guard] for the process, on the client that it already has, and one [Cache] for each kind
// of row. [Cache.Get] calls its loader only when this caller wins the right to, so a cold key costs
// the database one query however many processes ask for it. Everything is safe for concurrent use.
package redisguard

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/redisguard/internal/link"
	"github.com/redis/go-redis/v9"
)

// Guard is a client of the guard module. Make one for the process.
type Guard struct {
	link    *link.Link
	log     *slog.Logger
	options Options

	flights  flights
	pending  pending
	barriers *barriers
	local    *localCache

	outageTurns, refreshSlots semaphore

	mu     sync.Mutex
	tables map[string]*table // the last cache made for each prefix
}

// New makes a Guard on a client from redis.NewClient, NewFailoverClient, NewClusterClient or
// NewUniversalClient. It fails if Redis refuses the credentials, has an older module or, without
// StartInOutage, does not answer. The context covers only that first contact.
func New(ctx context.Context, client redis.UniversalClient, options Options) (*Guard, error) {
	options, err := options.resolved()
	if err != nil {
		return nil, err
	}
	settings := link.Settings{
		Timeout:            options.Timeout,
		ReplicaWait:        options.ReplicaWait,
		SentinelUsername:   options.SentinelUsername,
		SentinelPassword:   options.SentinelPassword,
		WaitingConnections: options.WaitingConnections,
		StartInOutage:      options.StartInOutage,
		Log:                options.Logger,
	}
	local := newLocalCache(options)
	if local != nil {
		settings.Listener = local
	}
	way, err := link.Open(ctx, client, settings)
	if err != nil {
		return nil, err
	}
	return &Guard{
		link:         way,
		log:          options.Logger,
		options:      options,
		flights:      flights{seed: maphash.MakeSeed()},
		pending:      pending{writes: make(map[subject]write)},
		outageTurns:  make(semaphore, options.OutageLoads),
		refreshSlots: make(semaphore, options.BackgroundRefreshes),
		barriers:     newBarriers(way, options),
		local:        local,
		tables:       make(map[string]*table),
	}, nil
}

// Close tries the pending writes once more, and stops all background work, the renewal of locks too.
// It fails if writes are lost. The go-redis client stays open; close it afterwards.
func (g *Guard) Close() error {
	if g.checkOpen() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), g.link.Timeout)
	defer cancel()
	g.retryRound(ctx, g.pending.list())
	g.link.Close()
	if lost := len(g.pending.list()); lost > 0 {
		g.log.Error("redisguard: the guard is closed, and its pending writes are lost", "writes", lost)
		return fmt.Errorf("%w: %d pending writes are lost", ErrUnavailable, lost)
	}
	return nil
}

// InOutage reports whether Redis is down or silent. One that only refuses writes is no outage.
func (g *Guard) InOutage() bool { return g.link.IsDown() }

// PendingWrites returns how many keys and tags have a failed write that is still being retried.
func (g *Guard) PendingWrites() int { return g.pending.size() }

// DroppedWrites returns how many failed writes there has been no room to keep.
func (g *Guard) DroppedWrites() uint64 { return g.pending.dropped.Load() }

func (g *Guard) checkOpen() error {
	if g.link.Life.Err() != nil {
		return ErrClosed
	}
	return nil
}

func (g *Guard) checkCall(ctx context.Context) error { return cmp.Or(g.checkOpen(), ctx.Err()) }

func (g *Guard) register(t *table) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tables[t.keys.Prefix] = t
}

func (g *Guard) allTables() []*table {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Values(g.tables))
}

type semaphore chan struct{}

func (s semaphore) tryAcquire() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s semaphore) release() { <-s }

// releaseBy gives a permit back after limit, unless release is called first: a load may never return.
func (s semaphore) releaseBy(limit time.Duration) (release func()) {
	timer := time.AfterFunc(limit, s.release)
	return func() {
		if timer.Stop() {
			s.release()
		}
	}
}
