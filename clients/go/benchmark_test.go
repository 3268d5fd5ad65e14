package redisguard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/redisguard"
	"example.com/redisguard/internal/keyspace"
	"example.com/redisguard/internal/servertest"
	"github.com/redis/go-redis/v9"
)

const (
	benchKeys   = 10_000
	benchRounds = 401
	readsARound = 256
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
			warm(b, orders, filter != "")
			plain := func(ctx context.Context, id int) error {
				data, err := client.Get(ctx, orders.Key(id)).Bytes()
				return errors.Join(err, json.Unmarshal(data, new(benchOrder)))
			}
			// The module's share: the package's own command, sent with the driver alone.
			space := keyspace.New(options.Prefix, 0, filter, options.Shards)
			bare := func(ctx context.Context, id int) error {
				name := strconv.Itoa(id)
				get := append(make([]any, 0, 6), "guard.get", space.Key(name))
				if filter != "" {
					get = append(get, "FILTER", space.FilterFor(name), name)
				}
				text, err := client.Do(ctx, append(get, "BRIEF")...).Text()
				return errors.Join(err, json.Unmarshal([]byte(text), new(benchOrder)))
			}
			guarded := func(ctx context.Context, id int) error {
				_, err := orders.Get(ctx, id, func(context.Context, int) (benchOrder, error) { return benchOrder{}, errDatabase })
				return err
			}
			for _, callers := range []int{1, 32} {
				b.Run(fmt.Sprintf("%s/filter=%t/callers=%d", kind, filter != "", callers), func(b *testing.B) {
					compare(b, servers, callers, plain, bare, guarded)
				})
			}
		}
		servertest.Check(b, guard.Close())
	}
}

func warm(b *testing.B, orders *redisguard.Cache[int, benchOrder], hasFilter bool) {
	rows := make(map[int]benchOrder)
	var ids []int
	for id := range benchKeys {
		rows[id] = benchOrder{id, "customer-" + strconv.Itoa(id), "paid", 100 * id, []string{"tea", "cups", "kettle"}}
		ids = append(ids, id)
	}
	if hasFilter {
		servertest.Check(b, orders.RebuildFilter(b.Context(), redisguard.FilterSize{Capacity: 2 * benchKeys}, scanOf(ids...)))
	}
	_, err := orders.GetMany(b.Context(), ids, func(context.Context, []int) (map[int]benchOrder, error) { return rows, nil })
	servertest.Check(b, err)
}

type readFunc func(ctx context.Context, id int) error

func compare(b *testing.B, servers *servertest.Topology, callers int, plain, bare, guarded readFunc) {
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
	reads := []readFunc{plain, bare, guarded}
	var ratios, overBare, rates []float64
	for round := range benchRounds {
		var speeds [3]float64
		for _, i := range rand.Perm(len(reads)) {
			speeds[i] = rate(reads[i], len(reads)*round+i)
		}
		ratios, overBare, rates = append(ratios, speeds[2]/speeds[0]), append(overBare, speeds[2]/speeds[1]), append(rates, speeds[2])
	}
	slices.Sort(overBare)
	slices.Sort(ratios)
	slices.Sort(rates)
	servers.Each("CONFIG RESETSTAT")
	rate(guarded, 0)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratios[benchRounds/2], "×GET")
	b.ReportMetric(ratios[benchRounds/4], "×GET-p25")
	b.ReportMetric(ratios[3*benchRounds/4], "×GET-p75")
	b.ReportMetric(overBare[benchRounds/2], "×GUARD.GET")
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
