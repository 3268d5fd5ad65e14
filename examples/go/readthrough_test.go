package readthrough

import (
	"bufio"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	ctx     = context.Background()
	errDown = errors.New("database down")
)

// freePort is below those that the system gives to outgoing connections, which could take it meanwhile.
func freePort() string {
	for {
		port := strconv.Itoa(10_000 + rand.IntN(22_000))
		if probe, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && probe.Close() == nil {
			return port
		}
	}
}

func start(t *testing.T, arguments ...string) *redis.Client {
	port := freePort()
	address := "127.0.0.1:" + port
	binary := os.Getenv("REDIS_SERVER")
	if binary == "" {
		binary = "redis-server"
	}
	server := exec.Command(binary, "--port", port, "--bind", "127.0.0.1",
		"--save", "", "--dir", t.TempDir(), "--loadmodule", os.Getenv("GUARD_MODULE"))
	server.Args = append(server.Args, arguments...)
	output, err := server.StdoutPipe()
	check(t, err)
	check(t, server.Start())
	rdb := redis.NewClient(&redis.Options{Addr: address, PoolSize: 10, ReadTimeout: time.Minute})
	t.Cleanup(func() {
		check(t, errors.Join(rdb.Close(), server.Process.Kill()))
		_ = server.Wait() // It reports the kill.
	})
	log := ""
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if log += lines.Text() + "\n"; strings.Contains(log, "Ready to accept") {
			return rdb
		}
	}
	t.Fatal("the server did not start:\n", log)
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func returning(row string, err error) func() (string, error) {
	return func() (string, error) { return row, err }
}

func expect(t *testing.T, rdb *redis.Client, key string, gate *Gate, load func() (string, error), row string, err error) {
	t.Helper()
	if got, gotErr := Get(ctx, rdb, key, gate, load); got != row || !errors.Is(gotErr, err) {
		t.Errorf("%s: got %q, %v; want %q, %v", key, got, gotErr, row, err)
	}
}

func TestARowOrItsAbsenceIsLoadedOnce(t *testing.T) {
	rdb := start(t)
	for row, err := range map[string]error{"paid": nil, "\x00\xff": nil, "": ErrNotFound} {
		expect(t, rdb, "order:"+row, nil, returning(row, err), row, err)
		expect(t, rdb, "order:"+row, nil, returning("", errDown), row, err)
	}
	expect(t, rdb, "order:empty", nil, returning("", nil), "", nil)
	expect(t, rdb, "order:empty", nil, returning("", errDown), "", nil)
}

func TestTheFilterTurnsUnknownIDsAway(t *testing.T) {
	rdb := start(t)
	check(t, rdb.Do(ctx, "GUARD.BFRESERVE", "orders", "0.0001", 100, "TOKEN", "t").Err())
	check(t, rdb.Do(ctx, "GUARD.BFLOAD", "orders", "t", "1").Err())
	check(t, rdb.Do(ctx, "GUARD.BFCOMMIT", "orders", "t").Err())
	expect(t, rdb, "order:9", &Gate{"orders", "9"}, returning("", errDown), "", ErrNotFound)
	expect(t, rdb, "order:1", &Gate{"orders", "1"}, returning("paid", nil), "paid", nil)
}

func TestAHundredCallersOnAPoolOfTenShareOneLoad(t *testing.T) {
	rdb := start(t)
	var loads atomic.Int32
	load := func() (string, error) {
		loads.Add(1)
		time.Sleep(100 * time.Millisecond)
		return "paid", nil
	}
	var callers sync.WaitGroup
	for i := 0; i < 100; i++ {
		callers.Add(1)
		go func() {
			defer callers.Done()
			expect(t, rdb, "order:1", nil, load, "paid", nil)
		}()
	}
	callers.Wait()
	if loads.Load() != 1 {
		t.Errorf("%d loads", loads.Load())
	}
}

func TestAFailedLoadIsNotAMissingRow(t *testing.T) {
	rdb := start(t)
	expect(t, rdb, "order:1", nil, returning("", errDown), "", errDown)
	var refused *RefusedError
	if _, err := Get(ctx, rdb, "order:1", nil, returning("", errDown)); !errors.As(err, &refused) || refused.Status != "FAILED" {
		t.Errorf("got %v", err)
	}
}

func TestACancelledLoadFreesTheKey(t *testing.T) {
	rdb := start(t)
	request, cancel := context.WithCancel(ctx)
	defer cancel()
	_, err := Get(request, rdb, "order:1", nil, func() (string, error) { cancel(); return "", request.Err() })
	next, _ := rdb.Do(ctx, "GUARD.GET", "order:1").Slice()
	if !errors.Is(err, context.Canceled) || next[0] != "MISS" {
		t.Errorf("got %v, then %v", err, next)
	}
}

func TestAStaleValueIsRefreshedOrElseServed(t *testing.T) {
	rdb := start(t)
	for _, key := range []string{"order:1", "order:2"} {
		check(t, rdb.Do(ctx, "GUARD.SETJITTER", key, "old").Err())
		check(t, rdb.Do(ctx, "GUARD.INVALIDATE", key, "SOFT", "1m").Err())
	}
	expect(t, rdb, "order:1", nil, returning("new", nil), "new", nil)
	expect(t, rdb, "order:2", nil, returning("", errDown), "old", nil)
}

func TestALoadOvertakenByAChangeIsNotCached(t *testing.T) {
	rdb := start(t)
	overtaken := func() (string, error) { return "old", rdb.Do(ctx, "GUARD.INVALIDATE", "order:1").Err() }
	expect(t, rdb, "order:1", nil, overtaken, "old", nil)
	expect(t, rdb, "order:1", nil, returning("new", nil), "new", nil)
}

func TestASlowLoadKeepsItsLeaseAndItsWaiters(t *testing.T) {
	t.Parallel()
	rdb := start(t)
	// A lease that no pause of this machine can outlast. The renewals are counted instead.
	check(t, rdb.ConfigSet(ctx, "guard.policies", `{"order:":{"lease":"1h"}}`).Err())
	var loads atomic.Int32
	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() {
			expect(t, rdb, "order:1", nil, func() (string, error) {
				loads.Add(1)
				time.Sleep(usualLease + time.Second)
				return "paid", nil
			}, "paid", nil)
		})
	}
	callers.Wait()
	if stats := rdb.Info(ctx, "commandstats").Val(); loads.Load() != 1 || !strings.Contains(strings.ToLower(stats), "guard.renew") {
		t.Errorf("%d loads, and:\n%s", loads.Load(), stats)
	}
}

func TestAWaiterLeavesWhenItsContextEnds(t *testing.T) {
	rdb := start(t)
	check(t, rdb.Do(ctx, "GUARD.GET", "order:1", "LEASE", "1h").Err())
	request, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	if _, err := Get(request, rdb, "order:1", nil, returning("", errDown)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestALoaderThatPanicsEndsItsLease(t *testing.T) {
	rdb := start(t)
	defer func() {
		cause := recover()
		if next, _ := rdb.Do(ctx, "GUARD.GET", "order:1").Slice(); cause != "boom" || next[0] == "BUSY" {
			t.Errorf("got %v, then %v", cause, next)
		}
	}()
	_, _ = Get(ctx, rdb, "order:1", nil, func() (string, error) { panic("boom") })
}

func TestAFailedFillCostsTheCachingAndNotTheRow(t *testing.T) {
	rdb := start(t)
	filling := func() (string, error) { return "paid", rdb.ConfigSet(ctx, "maxmemory", "1").Err() }
	expect(t, rdb, "order:1", nil, filling, "paid", nil)
}

func TestAClusterGatesByAFilterInAnotherSlot(t *testing.T) {
	t.Parallel()
	node := start(t, "--cluster-enabled", "yes", "--cluster-port", freePort(), "--cluster-announce-ip", "127.0.0.1")
	check(t, node.ClusterAddSlotsRange(ctx, 0, 16383).Err())
	for !strings.Contains(node.ClusterInfo(ctx).Val(), "cluster_state:ok") {
		time.Sleep(20 * time.Millisecond)
	}
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{node.Options().Addr}, ReadTimeout: time.Minute})
	defer rdb.Close()
	check(t, rdb.Do(ctx, "GUARD.BFRESERVE", "orders", "0.0001", 100, "TOKEN", "t").Err())
	check(t, rdb.Do(ctx, "GUARD.BFLOAD", "orders", "t", "1").Err())
	check(t, rdb.Do(ctx, "GUARD.BFCOMMIT", "orders", "t").Err())
	if _, err := GetFrom(ctx, rdb, "order:9", &Gate{"orders", "9"}, returning("", errDown)); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
	if row, err := GetFrom(ctx, rdb, "order:1", &Gate{"orders", "1"}, returning("paid", nil)); row != "paid" || err != nil {
		t.Errorf("got %q, %v", row, err)
	}
}
