package redisguard_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
	"github.com/redis/go-redis/v9"
)

var (
	errDatabase = servertest.ErrDisk

	check      = servertest.Check
	eventually = servertest.Eventually
)

type (
	textCache   = redisguard.Cache[int, string]
	textOptions = redisguard.CacheOptions[int, string]
)

func start(t *testing.T, kind string) *servertest.Topology {
	return servertest.StartTopology(t, kind, os.Getenv("GUARD_MODULE"))
}

func newGuard(t *testing.T, client redis.UniversalClient, options redisguard.Options) *redisguard.Guard {
	t.Helper()
	options.Timeout = cmp.Or(options.Timeout, servertest.Patience)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	guard, err := redisguard.New(t.Context(), client, options)
	check(t, err)
	t.Cleanup(func() { _ = guard.Close() }) // A test may end with writes pending.
	return guard
}

// connect runs the test in parallel, on a server of its own.
func connect(t *testing.T) (*servertest.Topology, *redisguard.Guard) {
	t.Parallel()
	servers := start(t, "single")
	return servers, newGuard(t, servers.Connect(t, redis.UniversalOptions{}), redisguard.Options{})
}

func newCache[K comparable, V any](t *testing.T, guard *redisguard.Guard, options redisguard.CacheOptions[K, V]) *redisguard.Cache[K, V] {
	t.Helper()
	options.Prefix = cmp.Or(options.Prefix, "order:")
	options.MaxWait = cmp.Or(options.MaxWait, servertest.Patience)
	cache, err := redisguard.NewCache(guard, options)
	check(t, err)
	return cache
}

func loadText(_ context.Context, id int) (string, error) { return "v" + strconv.Itoa(id), nil }

func loadTagged(_ context.Context, id int) (redisguard.Row[string], error) {
	return redisguard.Row[string]{Value: "v" + strconv.Itoa(id), Tags: []string{"all"}}, nil
}

func scanOf(ids ...int) redisguard.Scan[int] {
	return func(_ context.Context, add func(int) error) error {
		for _, id := range ids {
			if err := add(id); err != nil {
				return err
			}
		}
		return nil
	}
}

func expectStatus(t *testing.T, cache *textCache, id int, want redisguard.Status) {
	t.Helper()
	if result, err := cache.Lookup(t.Context(), id, loadText); err != nil || result.Status != want {
		t.Errorf("id %d: got %v, %v; want %v", id, result.Status, err, want)
	}
}

func expectError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func expectEqual[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

// takeLease plays another process that is loading the key, and returns its token.
func takeLease(servers *servertest.Topology, key string) string {
	return strings.Fields(servers.Routed("GUARD.GET " + key + " LEASE 1h"))[2]
}

func awaitBlocked(t *testing.T, servers *servertest.Topology, count int) {
	t.Helper()
	eventually(t, "clients block or leave", func() bool { return servers.Info("blocked_clients") == count })
}

// journal keeps what was logged.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(line)
}

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) count(phrase string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Count(j.text.String(), phrase)
}
