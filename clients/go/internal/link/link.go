// Package link is the way to Redis: the application's own client for commands that never block, and
// private connections for those that wait or must reach every primary.
package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"example.com/redisguard/internal/keyspace"
	"github.com/redis/go-redis/v9"
)

const usualTimeout = 2 * time.Second

// Settings are all required, but for Timeout, the login for Sentinel and Listener.
type Settings struct {
	Timeout                            time.Duration
	ReplicaWait                        time.Duration
	SentinelUsername, SentinelPassword string
	WaitingConnections                 int
	StartInOutage                      bool
	Log                                *slog.Logger
	Listener                           Listener // turns tracking on
}

// Link is safe for concurrent use.
type Link struct {
	Settings
	// Epoch grows whenever the server behind the client may have become another.
	Epoch atomic.Uint64
	// Life ends with Close.
	Life context.Context

	client  redis.UniversalClient
	cluster *redis.ClusterClient // nil for one server
	end     context.CancelFunc

	// The client's own settings.
	readTimeout    time.Duration
	heedsDeadlines bool

	expiry atomic.Pointer[expiry]

	fault       atomic.Pointer[error] // an outage or an older module, with which commands fail at once
	hasAnswered atomic.Bool           // since the last heartbeat
	suspicion   chan struct{}

	waitingSlots chan struct{}
	tasks        sync.WaitGroup
	sentinel     sentinel
	tracking     *tracking

	mu        sync.Mutex
	isClosed  bool
	idle      []waiter
	apart     map[string]waiter        // idle, by the key of their last command
	holders   map[string]waiter        // for held locks, by address
	nodes     map[string]*redis.Client // the cluster client's own, by address
	primaries map[primary]*redis.Client
}

// Open fails if the module is too old, or if Redis does not answer, unless the settings allow an outage.
func Open(ctx context.Context, client redis.UniversalClient, settings Settings) (*Link, error) {
	l := &Link{
		Settings:     settings,
		client:       client,
		nodes:        make(map[string]*redis.Client),
		apart:        make(map[string]waiter),
		holders:      make(map[string]waiter),
		tracking:     &tracking{byAddress: make(map[string]*Tracked)},
		suspicion:    make(chan struct{}, 1),
		waitingSlots: make(chan struct{}, settings.WaitingConnections),
	}
	switch client := client.(type) {
	case *redis.Client:
		l.readTimeout, l.heedsDeadlines = client.Options().ReadTimeout, client.Options().ContextTimeoutEnabled
		hook := dialCounter{epoch: &l.Epoch}
		if isFailover(client) {
			hook.tracking = l.tracking
		}
		client.AddHook(hook)
	case *redis.ClusterClient:
		l.cluster = client
		l.readTimeout, l.heedsDeadlines = client.Options().ReadTimeout, client.Options().ContextTimeoutEnabled
	default:
		return nil, fmt.Errorf("%w: the client must be a *redis.Client or a *redis.ClusterClient, not %T", ErrConfig, client)
	}
	l.Timeout = cmp.Or(l.Timeout, max(l.readTimeout, usualTimeout))
	l.Life, l.end = context.WithCancel(context.Background())
	err := l.greet(ctx)
	if err == nil && l.Listener != nil {
		err = l.startTracking(ctx)
	}
	if err != nil && !(settings.StartInOutage && errors.Is(err, ErrUnavailable)) {
		l.end()
		return nil, err
	}
	l.note(err)
	l.Go(l.watch)
	return l, nil
}

// Close ends Life, gives the background tasks one timeout to finish, and closes the private connections.
func (l *Link) Close() {
	l.mu.Lock()
	l.isClosed = true
	l.mu.Unlock()
	l.end()
	finished := make(chan struct{})
	go func() { l.tasks.Wait(); close(finished) }()
	select {
	case <-finished:
	case <-time.After(l.Timeout):
	}
	l.sentinel.mu.Lock()
	l.sentinel.hangUp()
	l.sentinel.mu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, waiter := range l.holders {
		waiter.close()
	}
	for _, waiter := range l.idle {
		waiter.close()
	}
	for _, waiter := range l.apart {
		waiter.close()
	}
	for _, client := range l.primaries {
		_ = client.Close() // Nothing is left to lose.
	}
	l.idle, l.apart, l.holders, l.primaries = nil, nil, nil, nil
}

// Go runs a task that Close waits for.
func (l *Link) Go(task func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isClosed {
		go task()
	} else {
		l.tasks.Go(task)
	}
}

// IsDown reports an outage. Commands then fail at once.
func (l *Link) IsDown() bool {
	fault := l.fault.Load()
	return fault != nil && errors.Is(*fault, ErrUnavailable)
}

// CanShareCommand reports whether one command may name both keys.
func (l *Link) CanShareCommand(key, other string) bool {
	return l.cluster == nil || keyspace.Slot(key) == keyspace.Slot(other)
}

// Sleep returns false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
