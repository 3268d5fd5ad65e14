package redisguard_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
	"github.com/redis/go-redis/v9"
)

func TestAfterAFailoverNothingGoesToTheOldPrimary(t *testing.T) {
	t.Parallel()
	servers := start(t, "sentinel")
	client := servers.Connect(t, redis.UniversalOptions{})
	guard := newGuard(t, client, redisguard.Options{})
	orders := newCache(t, guard, textOptions{})
	readAfterWaiting(t, servers, orders, 1, func() {})
	servers.Failover(t)
	eventually(t, "the driver follows", func() bool {
		return strings.Contains(client.Info(t.Context(), "server").Val(), "tcp_port:"+servers.Primaries[0].Port)
	})
	check(t, orders.Invalidate(t.Context(), 1))
	expectEqual(t, servers.Routed("EXISTS order:1"), "0")
	// The old primary would grant this to the connection that waited there.
	servers.Routed("SET lock:1 theirs")
	_, err := guard.Lock(t.Context(), "lock:1", time.Hour, 300*time.Millisecond)
	expectError(t, err, redisguard.ErrLockTaken)
	readAfterWaiting(t, servers, orders, 2, func() {})
}

func TestAFailoverClusterClientReachesItsOnePrimary(t *testing.T) {
	t.Parallel()
	servers := start(t, "sentinel")
	client := redis.NewFailoverClusterClient(&redis.FailoverOptions{
		MasterName: servertest.Service, SentinelAddrs: []string{servers.Sentinel.Address}, RouteRandomly: true, ReadTimeout: servertest.Patience,
	})
	t.Cleanup(func() { check(t, client.Close()) })
	guard := newGuard(t, client, redisguard.Options{})
	orders := newCache(t, guard, textOptions{Filter: "orders"})
	check(t, orders.RebuildFilter(t.Context(), redisguard.FilterSize{Capacity: 10}, scanOf(1, 2)))
	_, err := orders.GetTagged(t.Context(), 1, loadTagged)
	check(t, err)
	check(t, guard.InvalidateTag(t.Context(), "all"))
	expectStatus(t, orders, 1, redisguard.Loaded)
	readAfterWaiting(t, servers, orders, 2, func() {})
	check(t, orders.Clear(t.Context()))
	expectEqual(t, servers.Routed("EXISTS order:1 order:2"), "0")
}

func TestATagReachesAPrimaryWithoutSlotsAndFailsForADeadOne(t *testing.T) {
	t.Parallel()
	servers := start(t, "cluster")
	guard := newGuard(t, servers.Connect(t, redis.UniversalOptions{}), redisguard.Options{})
	check(t, guard.InvalidateTag(t.Context(), "first"))
	servers.Join(t, "")
	servers.AwaitCluster(t)
	servers.Each("CONFIG RESETSTAT")
	check(t, guard.InvalidateTag(t.Context(), "second"))
	expectEqual(t, servers.Sent("guard.invalidatetag"), 3)
	servers.Primaries[1].Kill()
	expectError(t, guard.InvalidateTag(t.Context(), "third"), redisguard.ErrUnavailable)
	expectEqual(t, guard.PendingWrites(), 1)
	servers.Primaries[1].Restart(t)
	eventually(t, "the tag is retried", func() bool { return guard.PendingWrites() == 0 })
}

func TestReadsAndWritesGoOnWhileASlotMoves(t *testing.T) {
	t.Parallel()
	t.Run("plain", func(t *testing.T) { moveASlot(t, redis.UniversalOptions{}) })
	t.Run("ReadOnly", func(t *testing.T) { moveASlot(t, redis.UniversalOptions{ReadOnly: true}) })
}

func moveASlot(t *testing.T, options redis.UniversalOptions) {
	t.Parallel()
	servers := start(t, "cluster")
	guard := newGuard(t, servers.Connect(t, options), redisguard.Options{})
	orders := newCache(t, guard, textOptions{Filter: "orders", Shards: 1})
	check(t, orders.RebuildFilter(t.Context(), redisguard.FilterSize{Capacity: 10, ErrorRate: 1e-9}, scanOf(1, 2)))
	expectStatus(t, orders, 1, redisguard.Loaded)

	to, from := servers.Primaries[0], servers.Primaries[1]
	slot := from.Call("CLUSTER KEYSLOT 0")
	to.Expect(t, "CLUSTER SETSLOT "+slot+" IMPORTING "+from.Call("CLUSTER MYID"), "OK")
	from.Expect(t, "CLUSTER SETSLOT "+slot+" MIGRATING "+to.Call("CLUSTER MYID"), "OK")
	move := func(key string) { from.Expect(t, fmt.Sprintf("MIGRATE 127.0.0.1 %s %s 0 60000", to.Port, key), "OK") }
	move(orders.Key(1))
	expectStatus(t, orders, 1, redisguard.Hit)
	expectStatus(t, orders, 2, redisguard.Loaded)
	expectStatus(t, orders, 9, redisguard.Absent)
	check(t, orders.Created(t.Context(), 9, 1))
	expectStatus(t, orders, 9, redisguard.Loaded)
	expectStatus(t, orders, 1, redisguard.Loaded)

	move("orders:1:{0}")
	servers.Each("CLUSTER SETSLOT " + slot + " NODE " + to.Call("CLUSTER MYID"))
	expectStatus(t, orders, 9, redisguard.Hit)
	// A filter that has moved is inherited.
	expectStatus(t, orders, 7, redisguard.Loaded)
	to.Expect(t, "GUARD.BFTRUST orders:1:{0}", "OK")
	expectStatus(t, orders, 8, redisguard.Absent)
}

func TestOneSilentPrimaryIsNoOutageOfTheOther(t *testing.T) {
	t.Parallel()
	servers := start(t, "cluster")
	servers.Each("CONFIG SET cluster-require-full-coverage no cluster-node-timeout 600000")
	client := servers.Connect(t, redis.UniversalOptions{})
	guard := newGuard(t, client, redisguard.Options{Timeout: time.Second, StartInOutage: true})
	// The slots of "b" and "a" are on the first primary and on the second.
	alive, silent := newCache(t, guard, textOptions{Prefix: "{b}:"}), newCache(t, guard, textOptions{Prefix: "{a}:"})
	servers.Primaries[1].Signal(t, syscall.SIGSTOP)
	defer servers.Primaries[1].Signal(t, syscall.SIGCONT)
	for range 3 {
		expectStatus(t, silent, 1, redisguard.Loaded)
	}
	eventually(t, "the other primary serves", func() bool {
		result, _ := alive.Lookup(t.Context(), 1, loadText)
		return result.Status == redisguard.Hit && !guard.InOutage()
	})
}

func TestAClustersPromotedReplicaIsFound(t *testing.T) {
	t.Parallel()
	servers := start(t, "cluster")
	dying := servers.Primaries[1]
	replica := servers.AddReplica(t, dying)
	guard := newGuard(t, servers.Connect(t, redis.UniversalOptions{}), redisguard.Options{})
	orders := newCache(t, guard, textOptions{Prefix: "{a}:"})
	expectStatus(t, orders, 1, redisguard.Loaded)
	dying.Kill()
	expectError(t, orders.Invalidate(t.Context(), 1), redisguard.ErrUnavailable)
	replica.Expect(t, "CLUSTER FAILOVER TAKEOVER", "OK")
	eventually(t, "the write is made", func() bool { return guard.PendingWrites() == 0 })
	expectStatus(t, orders, 1, redisguard.Loaded)
	expectStatus(t, orders, 1, redisguard.Hit)
}
