package redisguard_test

import (
	"errors"
	"os"
	"testing"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
	"github.com/redis/go-redis/v9"
)

func TestAnOlderModuleIsRefusedUntilItIsUpgraded(t *testing.T) {
	t.Parallel()
	old := os.Getenv("GUARD_OLD_MODULE")
	if old == "" {
		t.Skip("GUARD_OLD_MODULE is not set")
	}
	for kind, protocol := range map[string]int{"single": 2, "cluster": 3} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			servers := start(t, kind)
			client := servers.Connect(t, redis.UniversalOptions{Protocol: protocol})
			guard := newGuard(t, client, redisguard.Options{})
			// The slot of "a" is on the last primary.
			orders, last := newCache(t, guard, textOptions{Prefix: "{a}:"}), servers.Primaries[len(servers.Primaries)-1]

			last.Replace(t, old)
			eventually(t, "reads are refused", func() bool {
				_, err := orders.Get(t.Context(), 1, loadText)
				return errors.Is(err, redisguard.ErrModuleTooOld)
			})
			expectEqual(t, guard.InOutage(), false)
			expectError(t, guard.InvalidateTag(t.Context(), "all"), redisguard.ErrModuleTooOld)
			_, err := redisguard.New(t.Context(), client, redisguard.Options{Timeout: servertest.Patience, StartInOutage: true})
			if expectError(t, err, redisguard.ErrModuleTooOld); err != nil {
				expectEqual(t, err.Error(),
					"redisguard: the server has redis-guard 0.1.0, and this client needs 0.2.0 or later: upgrade the module first")
			}

			last.Replace(t, os.Getenv("GUARD_MODULE"))
			eventually(t, "reads are served", func() bool {
				result, _ := orders.Lookup(t.Context(), 1, loadText)
				return result.Status == redisguard.Hit
			})
		})
	}
}

func TestADeadPrimaryDoesNotKeepANewClientFromTheOther(t *testing.T) {
	t.Parallel()
	servers := start(t, "cluster")
	servers.Each("CONFIG SET cluster-require-full-coverage no cluster-node-timeout 600000")
	servers.Primaries[1].Kill()
	guard := newGuard(t, servers.Connect(t, redis.UniversalOptions{}), redisguard.Options{})
	orders := newCache(t, guard, textOptions{Prefix: "{b}:"})
	expectStatus(t, orders, 1, redisguard.Loaded)
	expectStatus(t, orders, 1, redisguard.Hit)
}
