package redisguard_test

import (
	"runtime"
	"testing"
	"time"

	"example.com/redisguard"
	"github.com/redis/go-redis/v9"
)

func TestAHolderNeedsNoneOfTheApplicationsConnections(t *testing.T) {
	t.Parallel()
	servers := start(t, "single")
	client := servers.Connect(t, redis.UniversalOptions{PoolSize: 1, PoolTimeout: time.Hour})
	lock, err := newGuard(t, client, redisguard.Options{}).Lock(t.Context(), "lock:a", 1500*time.Millisecond, 0)
	check(t, err)
	go client.BLPop(t.Context(), 0, "jobs")
	awaitBlocked(t, servers, 1)
	eventually(t, "its first term is over", func() bool { return servers.Sent("guard.verify") >= 8 })
	check(t, lock.Verify(t.Context()))
	check(t, lock.Release(t.Context()))
	expectEqual(t, servers.Routed("RPUSH jobs last"), "1")
}

func TestRenewalEndsWhenNothingRefersToTheLock(t *testing.T) {
	servers, guard := connect(t)
	_, err := guard.Lock(t.Context(), "lock:a", time.Second, 0)
	check(t, err)
	eventually(t, "it lapses", func() bool {
		runtime.GC()
		return servers.Routed("EXISTS lock:a") == "0"
	})
}
