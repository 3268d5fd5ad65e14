package peers

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
	"github.com/go-redis/cache/v9"
	"github.com/redis/go-redis/v9"
)

const (
	hotKeys     = 1000
	rounds      = 101
	readsARound = 8192
)

type order struct {
	ID       int      `json:"id"`
	Customer string   `json:"customer"`
	Status   string   `json:"status"`
	Cents    int      `json:"cents"`
	Items    []string `json:"items"`
}

func findOrder(_ context.Context, id int) (order, error) {
	return order{id, "customer-" + strconv.Itoa(id), "paid", 100 * id, []string{"tea", "cups", "kettle"}}, nil
}

// BenchmarkLocalHits compares local hits with go-redis/cache's, in short interleaved rounds. Both give
// each caller a row of its own. Run it with -benchtime 1x.
func BenchmarkLocalHits(b *testing.B) {
	server := servertest.Start(b)
	client := redis.NewClient(&redis.Options{Addr: server.Address})
	defer client.Close()
	guard, err := redisguard.New(b.Context(), client, redisguard.Options{LocalCache: 10 * hotKeys})
	check(b, err)
	defer guard.Close()
	orders, err := redisguard.NewCache(guard, redisguard.CacheOptions[int, order]{Prefix: "order:", TTL: time.Hour})
	check(b, err)
	peer := cache.New(&cache.Options{Redis: client, LocalCache: cache.NewTinyLFU(10*hotKeys, time.Hour)})
	for id := range 3 * hotKeys {
		row, err := orders.Get(b.Context(), id%hotKeys, findOrder)
		check(b, err)
		check(b, peer.Set(&cache.Item{Key: "peer:" + strconv.Itoa(row.ID), Value: row}))
	}
	reads := []func(context.Context, int) error{
		func(ctx context.Context, id int) error { return peer.Get(ctx, "peer:"+strconv.Itoa(id), new(order)) },
		func(ctx context.Context, id int) error {
			_, err := orders.Get(ctx, id, findOrder)
			return err
		},
	}
	server.Expect(b, "CONFIG RESETSTAT", "OK")
	for _, callers := range []int{1, 32} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			var ratios, rates []float64
			for range rounds {
				var speeds [2]float64
				for _, i := range rand.Perm(len(reads)) {
					speeds[i] = rate(b, callers, reads[i])
				}
				ratios, rates = append(ratios, speeds[1]/speeds[0]), append(rates, speeds[1])
			}
			slices.Sort(ratios)
			slices.Sort(rates)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ratios[rounds/2], "×peer")
			b.ReportMetric(ratios[rounds/4], "×peer-p25")
			b.ReportMetric(ratios[3*rounds/4], "×peer-p75")
			b.ReportMetric(rates[rounds/2], "hits/s")
		})
	}
	if sent := server.Info("cmdstat_get") + server.Info("cmdstat_guard.get"); sent != "" {
		b.Error("some hits were not local: ", sent)
	}
}

func rate(b *testing.B, callers int, read func(context.Context, int) error) float64 {
	var running sync.WaitGroup
	start := time.Now()
	for caller := range callers {
		running.Go(func() {
			for i := caller; i < readsARound; i += callers {
				if err := read(b.Context(), i%hotKeys); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	return readsARound / time.Since(start).Seconds()
}
