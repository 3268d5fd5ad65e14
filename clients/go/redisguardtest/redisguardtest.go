// Package redisguardtest has a Guard that needs no Redis, for an application's unit tests.
package redisguardtest

import (
	"errors"
	"testing"

	"example.com/redisguard"
	"example.com/redisguard/internal/memory"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// NewGuard returns an empty Guard in memory, which is closed with the test. It is the real client on a
// stand-in for the module, which has the default policy with no jitter, exact filters, and no follower.
// It ignores LocalCache.
func NewGuard(t testing.TB, options redisguard.Options) *redisguard.Guard {
	t.Helper()
	client := redis.NewClient(&redis.Options{
		// Nothing connects to it. The driver would look a name up.
		Addr: "127.0.0.1:0", Dialer: memory.NewServer().Dial, Protocol: 2, DisableIdentity: true,
		ReadTimeout: -1, WriteTimeout: -1, ContextTimeoutEnabled: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	options.LocalCache = 0
	guard, err := redisguard.New(t.Context(), client, options)
	if err != nil {
		t.Fatal(errors.Join(err, client.Close()))
	}
	t.Cleanup(func() {
		if err := errors.Join(guard.Close(), client.Close()); err != nil {
			t.Error(err)
		}
	})
	return guard
}
