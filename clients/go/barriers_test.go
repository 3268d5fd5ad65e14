package redisguard_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
	"github.com/redis/go-redis/v9"
)

// follow plays a follower of "order:" that is up to date.
func follow(servers *servertest.Topology) {
	servers.Each(`GUARD.FEEDOPEN {"name":"f","caches":[{"prefixes":["order:"]}]} SESSION 1`)
	servers.Each(fmt.Sprintf("GUARD.FEEDMARK f 1 2 MARK %d 1h", time.Now().UnixMilli()))
}

func expectHitAfterBarrier(t *testing.T, servers *servertest.Topology, cache *textCache) {
	t.Helper()
	var read sync.WaitGroup
	read.Go(func() { expectStatus(t, cache.MaxStaleness(0), 1, redisguard.Hit) })
	awaitBlocked(t, servers, 1)
	servers.Each("GUARD.FEEDMARK f 1 2 ROUND 999999999")
	read.Wait()
}

func TestABarrierFollowsItsSlot(t *testing.T) {
	t.Parallel()
	servers := start(t, "cluster")
	follow(servers)
	guard := newGuard(t, servers.Connect(t, redis.UniversalOptions{}), redisguard.Options{ConfirmWait: servertest.Patience})
	cache := newCache(t, guard, textOptions{})
	expectStatus(t, cache, 1, redisguard.Loaded)
	servers.StartMoving(t, "order:")
	expectHitAfterBarrier(t, servers, cache)
	servers.FinishMoving(t, "order:")
	expectHitAfterBarrier(t, servers, cache)
}

func TestABarrierThatCannotPassIsLoggedOnce(t *testing.T) {
	t.Parallel()
	servers, log := start(t, "single"), new(journal)
	follow(servers)
	guard := newGuard(t, servers.Connect(t, redis.UniversalOptions{}), redisguard.Options{Logger: log.logger()})
	readTwice := func(prefix string) {
		cache := newCache(t, guard, textOptions{Prefix: prefix, MaxStaleness: redisguard.None})
		expectStatus(t, cache, 1, redisguard.Loaded)
		expectStatus(t, cache, 1, redisguard.Loaded)
	}
	readTwice("item:")
	expectEqual(t, log.count("no follower"), 1)
	servers.Each("ACL SETUSER default -guard.await")
	readTwice("order:")
	expectEqual(t, log.count("NOPERM"), 1)
}
