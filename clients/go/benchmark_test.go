package redisguard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
	"github.com/redis/go-redis/v9"
)

const (
	benchKeys   = 10_000
	benchRounds = 101
	readsARound = 1024
)

type benchOrder struct {
	ID       int      `json:"id"`
	Customer string   `json:"customer"`
	Status   string   `json:"status"`
	Cents    int      `json:"cents"`
	Items    []string `json:"items"`
}

// BenchmarkHits compares hits with the driver's GET and json.Unmarshal, in short interleaved rounds.
// Run it with -benchtime 1x.
func BenchmarkHits(b *testing.B) {
	for _, kind := range []string{"single", "cluster"} {
		servers := servertest.StartTopology(b, kind, os.Getenv("GUARD_MODULE"))
		client := servers.Connect(b, redis.UniversalOptions{PoolSize: 32})
		guard, err := redisguard.New(b.Context(), client, redisguard.Options{})
		servertest.Check(b, err)
		for _, filter := range []string{"", "orders"} {
			options := redisguard.CacheOptions[int, benchOrder]{Prefix: "order:", Filter: filter, TTL: time.Hour}
			if kind == "cluster" {
				options.Shards = 64
			}
			orders, err := redisguard.NewCache(guard, options)
			servertest.Check(b, err)
			keys := warm(b, orders, filter != "")
			plain := func(ctx context.Context, id int) error {
				data, err := client.Get(ctx, keys[id]).Bytes()
				return errors.Join(err, json.Unmarshal(data, new(benchOrder)))
			}
			guarded := func(ctx context.Context, id int) error {
				_, err := orders.Get(ctx, id, func(context.Context, int) (benchOrder, error) { return benchOrder{}, errDatabase })
				return err
			}
			for _, callers := range []int{1, 32} {
				b.Run(fmt.Sprintf("%s/filter=%t/callers=%d", kind, filter != "", callers), func(b *testing.B) {
					compare(b, servers, callers, plain, guarded)
				})
			}
		}
		servertest.Check(b, guard.Close())
	}
}

func warm(b *testing.B, orders *redisguard.Cache[int, benchOrder], hasFilter bool) (keys []string) {
	rows := make(map[int]benchOrder)
	var ids []int
	for id := range benchKeys {
		rows[id] = benchOrder{id, "customer-" + strconv.Itoa(id), "paid", 100 * id, []string{"tea", "cups", "kettle"}}
		ids, keys = append(ids, id), append(keys, orders.Key(id))
	}
	if hasFilter {
		servertest.Check(b, orders.RebuildFilter(b.Context(), redisguard.FilterSize{Capacity: 2 * benchKeys}, scanOf(ids...)))
	}
	_, err := orders.GetMany(b.Context(), ids, func(context.Context, []int) (map[int]benchOrder, error) { return rows, nil })
	servertest.Check(b, err)
	return keys
}

type readFunc func(ctx context.Context, id int) error

func compare(b *testing.B, servers *servertest.Topology, callers int, plain, guarded readFunc) {
	rate := func(read readFunc, round int) float64 {
		var running sync.WaitGroup
		start := time.Now()
		for caller := range callers {
			running.Go(func() {
				// As a request's is, it can be cancelled. No two callers share a key, or a request.
				ctx, cancel := context.WithCancel(context.Background())
				defer cancel()
				for i := caller; i < readsARound; i += callers {
					if err := read(ctx, (round*readsARound+i)%benchKeys); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		running.Wait()
		return readsARound / time.Since(start).Seconds()
	}
	var ratios, rates []float64
	for round := range benchRounds {
		var ours, theirs float64
		if round%2 == 0 {
			ours, theirs = rate(guarded, round), rate(plain, round)
		} else {
			theirs, ours = rate(plain, round), rate(guarded, round)
		}
		ratios, rates = append(ratios, ours/theirs), append(rates, ours)
	}
	slices.Sort(ratios)
	slices.Sort(rates)
	servers.Each("CONFIG RESETSTAT")
	rate(guarded, 0)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratios[benchRounds/2], "×GET")
	b.ReportMetric(ratios[benchRounds/4], "×GET-p25")
	b.ReportMetric(ratios[3*benchRounds/4], "×GET-p75")
	b.ReportMetric(rates[benchRounds/2], "hits/s")
	b.ReportMetric(float64(allCommands(servers))/readsARound, "commands/hit")
}

// allCommands leaves out the measuring's own.
func allCommands(servers *servertest.Topology) (sum int) {
	for line := range strings.Lines(strings.Join(servers.Each("INFO commandstats"), "\n")) {
		var calls int
		name, stats, _ := strings.Cut(line, ":")
		if _, err := fmt.Sscanf(stats, "calls=%d", &calls); err == nil && name != "cmdstat_config|resetstat" {
			sum += calls
		}
	}
	return sum
}
