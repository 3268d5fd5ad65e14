package redisguard_test

import (
	"context"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"example.com/redisguard"
	"example.com/redisguard/internal/keyspace"
	"example.com/redisguard/internal/servertest"
	"github.com/redis/go-redis/v9"
)

// connectLocal is connect with a local cache.
func connectLocal(t *testing.T, kind string, options redisguard.Options) (*servertest.Topology, *redisguard.Guard) {
	t.Parallel()
	servers := start(t, kind)
	options.LocalCache = 1000
	return servers, newGuard(t, servers.Connect(t, redis.UniversalOptions{}), options)
}

// keepLocally repeats a read until it costs no command.
func keepLocally(t *testing.T, servers *servertest.Topology, read func()) {
	t.Helper()
	eventually(t, "the answer is kept", func() bool {
		before := servers.Sent("guard.get")
		read()
		return servers.Sent("guard.get") == before
	})
}

func awaitText(t *testing.T, orders *textCache, want string) {
	t.Helper()
	eventually(t, "the value is "+want, func() bool {
		got, _ := orders.Get(t.Context(), 1, loadText)
		return got == want
	})
}

func TestAnOutageKeepsNineReadsInTenOffTheDatabase(t *testing.T) {
	servers, guard := connectLocal(t, "single", redisguard.Options{})
	orders := newCache(t, guard, textOptions{})
	servers.Kill()
	eventually(t, "the outage is noticed", guard.InOutage)
	const reads, keys = 20_000, 10_000
	random := rand.New(rand.NewPCG(24, 24))
	for range reads {
		id := random.IntN(keys / 100)
		if random.IntN(100) >= 92 {
			id = keys/100 + random.IntN(keys-keys/100)
		}
		got, err := orders.Get(t.Context(), id, loadText)
		check(t, err)
		expectEqual(t, got, fmt.Sprint("v", id))
	}
	share := 1 - float64(orders.Counts().Loads)/reads
	if t.Logf("%.1f%% of reads stayed off the database", 100*share); share < 0.9 {
		t.Fail()
	}
}

func TestNoCallerCanChangeALocalRow(t *testing.T) {
	servers, guard := connectLocal(t, "single", redisguard.Options{})
	copied := newCache(t, guard, redisguard.CacheOptions[int, *order]{})
	// The same key as another type, and one that must be decoded each time.
	type total struct{ ID *big.Int }
	decoded := newCache(t, guard, redisguard.CacheOptions[int, total]{})
	read := func() {
		first, err := copied.Get(t.Context(), 7, func(_ context.Context, id int) (*order, error) { return &order{id, []string{"tea"}}, nil })
		second, _ := decoded.Get(t.Context(), 7, nil)
		if err != nil || first.Items[0] != "tea" || second.ID.Int64() != 7 {
			t.Errorf("got %v, %v, %v", first, second, err)
			return
		}
		first.Items[0] = "changed"
		second.ID.SetInt64(8)
	}
	keepLocally(t, servers, read)
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(read)
	}
	callers.Wait()
}

func TestAProcessReadsItsOwnWritesAmongBusyReaders(t *testing.T) {
	_, guard := connectLocal(t, "single", redisguard.Options{})
	numbers := newCache(t, guard, redisguard.CacheOptions[int, int]{})
	var row sync.Map
	row.Store(1, 0)
	load := func(_ context.Context, id int) (int, error) {
		value, _ := row.Load(id)
		return value.(int), nil
	}
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for range 3 {
		readers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(50 * time.Microsecond) {
				_, _ = numbers.Get(ctx, 1, load) // It ends with an error.
			}
		})
	}
	for version := range 200 {
		row.Store(1, version)
		check(t, numbers.Invalidate(ctx, 1))
		for range 3 {
			got, err := numbers.Get(ctx, 1, load)
			check(t, err)
			expectEqual(t, got, version)
		}
	}
}

func TestASilentServersAnswersBecomeStale(t *testing.T) {
	servers, guard := connectLocal(t, "single", redisguard.Options{Timeout: time.Second})
	orders := newCache(t, guard, textOptions{})
	keepLocally(t, servers, func() { awaitText(t, orders, "v1") })
	servers.Primaries[0].Signal(t, syscall.SIGSTOP)
	eventually(t, "the value is stale", func() bool {
		result, _ := orders.Lookup(t.Context(), 1, loadText)
		return result.Status == redisguard.Stale
	})
}

func TestALocalAnswerFollowsItsSlot(t *testing.T) {
	servers, guard := connectLocal(t, "cluster", redisguard.Options{AbsentTTL: time.Hour})
	orders := newCache(t, guard, textOptions{Filter: "orders", Shards: 1, TTL: time.Hour})
	check(t, orders.RebuildFilter(t.Context(), redisguard.FilterSize{Capacity: 100, ErrorRate: 1e-9}, scanOf(1)))
	keepLocally(t, servers, func() {
		awaitText(t, orders, "v1")
		expectStatus(t, orders, 9, redisguard.Absent)
	})
	servers.StartMoving(t, orders.Key(1))
	servers.FinishMoving(t, orders.Key(1))
	// No key was there to move, so its old node has nothing to report.
	servers.Routed("SET " + orders.Key(9) + ` "new"`)
	eventually(t, "the new row is seen", func() bool {
		got, _ := orders.Get(t.Context(), 9, loadText)
		return got == "new"
	})
	keepLocally(t, servers, func() { awaitText(t, orders, "v1") })
	servers.Routed("SET " + orders.Key(1) + ` "second"`)
	awaitText(t, orders, "second")
}

func TestAFilterInAnotherSlotWorksWithALocalCache(t *testing.T) {
	servers, guard := connectLocal(t, "cluster", redisguard.Options{AbsentTTL: time.Hour})
	orders := newCache(t, guard, textOptions{Filter: "orders"})
	expectEqual(t, keyspace.Slot("orders") == keyspace.Slot(orders.Key(9)), false)
	check(t, orders.RebuildFilter(t.Context(), redisguard.FilterSize{Capacity: 100, ErrorRate: 1e-9}, scanOf(1)))
	keepLocally(t, servers, func() { expectStatus(t, orders, 9, redisguard.Absent) })
	check(t, orders.Created(t.Context(), 9))
	expectStatus(t, orders, 9, redisguard.Loaded)
}

func TestAPrimaryThatSentinelHasReplacedIsLeftBeforeItKnows(t *testing.T) {
	t.Parallel()
	servers := start(t, "sentinel")
	failover := &redis.FailoverOptions{MasterName: servertest.Service, SentinelAddrs: []string{servers.Sentinel.Address}}
	var caches []*textCache
	for _, client := range []redis.UniversalClient{redis.NewFailoverClient(failover), redis.NewFailoverClusterClient(failover)} {
		t.Cleanup(func() { _ = client.Close() }) // Its server may be gone.
		orders := newCache(t, newGuard(t, client, redisguard.Options{LocalCache: 10}), textOptions{TTL: time.Hour})
		keepLocally(t, servers, func() { awaitText(t, orders, "v1") })
		caches = append(caches, orders)
	}
	// Sentinel can then neither demote it nor cut its clients.
	servers.Primaries[0].Expect(t, "ACL SETUSER default -replicaof -slaveof -client|kill", "OK")
	servers.Failover(t)
	servers.Routed(`SET order:1 "second"`)
	for _, orders := range caches {
		awaitText(t, orders, "second")
	}
	expectEqual(t, servers.Replica.Info("role"), "master")
}

func TestTrackingSignsInAsTheApplicationDoes(t *testing.T) {
	t.Parallel()
	servers := start(t, "single")
	servers.Each("ACL SETUSER app on >secret ~order:* +guard.get +guard.setjitter +ping +select")
	client := servers.Connect(t, redis.UniversalOptions{Username: "app", Password: "secret", DB: 3})
	_, err := redisguard.New(t.Context(), client, redisguard.Options{LocalCache: 10})
	expectError(t, err, redisguard.ErrRejected)
	servers.Each("ACL SETUSER app +client|tracking")
	orders := newCache(t, newGuard(t, client, redisguard.Options{LocalCache: 10}), textOptions{})
	keepLocally(t, servers, func() { awaitText(t, orders, "v1") })
	expectEqual(t, servers.Routed("EXISTS order:1"), "0")
}

func TestALeaseThatComesAfterItsTrackedReadHasEndedGoesBack(t *testing.T) {
	servers, guard := connectLocal(t, "single", redisguard.Options{})
	orders := newCache(t, guard, textOptions{Lease: time.Hour})
	servers.Each("CLIENT PAUSE 60000 WRITE")
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := orders.Get(ctx, 1, loadText)
		ended <- err
	}()
	awaitBlocked(t, servers, 1)
	cancel()
	expectError(t, <-ended, context.Canceled)
	servers.Each("CLIENT UNPAUSE")
	eventually(t, "the lease is back", func() bool { return servers.Sent("guard.unlock") == 1 })
}

func TestCloseEndsTrackingAndLocalHits(t *testing.T) {
	servers, guard := connectLocal(t, "single", redisguard.Options{})
	orders := newCache(t, guard, textOptions{})
	keepLocally(t, servers, func() { awaitText(t, orders, "v1") })
	isTracked := func() bool { return strings.Contains(servers.Routed("CLIENT LIST"), "flags=t") }
	expectEqual(t, isTracked(), true)
	check(t, guard.Close())
	_, err := orders.Get(t.Context(), 1, loadText)
	expectError(t, err, redisguard.ErrClosed)
	eventually(t, "the connection is closed", func() bool { return !isTracked() })
}
