// The Go worker. ../../whole/README.md describes its input and output.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/redisguard"
	"github.com/redis/go-redis/v9"
)

type cache = redisguard.Cache[string, string]
type result = redisguard.Result[string]

type lane struct {
	net.Conn
	lines  *bufio.Scanner
	guard  *redisguard.Guard
	caches map[string]*cache
	lock   *redisguard.Lock
}

func main() {
	driver := redis.ClusterOptions{Username: "go", Password: "secret"}
	for _, port := range os.Args[3:] {
		driver.Addrs = append(driver.Addrs, "127.0.0.1:"+port)
	}
	guard := must(redisguard.New(context.Background(), redis.NewClusterClient(&driver), redisguard.Options{LocalCache: 5000}))
	caches := map[string]*cache{}
	for _, options := range []redisguard.CacheOptions[string, string]{
		{Prefix: "order:", Filter: "orders", Shards: 8}, {Prefix: "orders-of:"}, {Prefix: "coupon:"},
	} {
		options.Codec, options.RefreshInline = redisguard.Raw[string]{}, true
		caches[options.Prefix] = must(redisguard.NewCache(guard, options))
	}
	var lanes sync.WaitGroup
	for range must(strconv.Atoi(os.Args[2])) {
		conn := must(net.Dial("tcp", "127.0.0.1:"+os.Args[1]))
		lanes.Go((&lane{Conn: conn, lines: bufio.NewScanner(conn), guard: guard, caches: caches}).serve)
	}
	lanes.Wait()
}

func (l *lane) serve() {
	for l.lines.Scan() {
		reply, err := l.answer(context.Background(), strings.Fields(l.lines.Text()))
		if err != nil {
			log.Print(err)
			reply = "ERROR"
		}
		fmt.Fprintln(l, reply)
	}
}

func (l *lane) answer(ctx context.Context, words []string) (reply string, err error) {
	switch words[0] {
	case "heap":
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return fmt.Sprint(stats.HeapAlloc + stats.StackInuse), nil
	case "verify":
		return "OK", l.lock.Verify(ctx)
	case "unlock":
		return "OK", l.lock.Release(ctx)
	case "invalidate":
		return "OK", l.caches[words[1]].Invalidate(ctx, words[2])
	case "invalidate-tag":
		return "OK", l.guard.InvalidateTag(ctx, words[1]+words[2])
	case "lock":
		if l.lock, err = l.guard.Lock(ctx, words[1], must(time.ParseDuration(words[2]+"ms")), 100*time.Millisecond); err == nil {
			return fmt.Sprint(l.lock.Fence()), nil
		} else if errors.Is(err, redisguard.ErrLockTaken) {
			return "TAKEN", nil
		}
		return "", err
	}
	results, err := l.read(ctx, words[0], words[1], words[2], words[3:])
	var answers []string
	for _, result := range results {
		answers = append(answers, spell(result))
	}
	return strings.Join(answers, " "), err
}

func (l *lane) read(ctx context.Context, verb, prefix, mode string, ids []string) ([]result, error) {
	cache := l.caches[prefix]
	switch mode {
	case "consistent":
		cache = cache.MaxStaleness(0)
	case "fresh":
		cache = cache.Fresh()
	}
	switch verb {
	case "many":
		return cache.GetMany(ctx, ids, l.load)
	case "get":
		one, err := cache.Lookup(ctx, ids[0], func(ctx context.Context, id string) (string, error) {
			rows, err := l.load(ctx, ids)
			if err == nil && len(rows) == 0 {
				err = redisguard.ErrNotFound
			}
			return rows[id], err
		})
		return []result{one}, err
	}
	one, err := cache.LookupTagged(ctx, ids[0], func(ctx context.Context, id string) (redisguard.Row[string], error) {
		rows, err := l.load(ctx, ids)
		return redisguard.Row[string]{Value: rows[id], Missing: len(rows) == 0, Tags: []string{prefix + id}}, err
	})
	return []result{one}, err
}

func (l *lane) load(_ context.Context, ids []string) (map[string]string, error) {
	fmt.Fprintln(l, "LOAD", strings.Join(ids, " "))
	if !l.lines.Scan() || l.lines.Text() == "FAILED" {
		return nil, io.ErrUnexpectedEOF
	}
	rows := map[string]string{}
	for index, row := range strings.Fields(l.lines.Text()) {
		if row != "-" {
			rows[ids[index]] = row
		}
	}
	return rows, nil
}

func spell(result result) string {
	switch {
	case errors.Is(result.Err, redisguard.ErrNotFound):
		return "-"
	case result.Err != nil:
		return "!"
	case result.Status == redisguard.Stale:
		return "~" + result.Value
	}
	return result.Value
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
