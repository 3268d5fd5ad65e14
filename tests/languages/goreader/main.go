// The Go reader. ../README.md describes its input and output.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"example.com/redisguard"
	"github.com/redis/go-redis/v9"
)

var input = bufio.NewScanner(os.Stdin)

func main() {
	driver := redis.UniversalOptions{Addrs: os.Args[2:3], IsClusterMode: os.Args[1] == "cluster", ReadTimeout: time.Minute}
	if os.Args[1] == "sentinel" {
		driver.MasterName = "guard"
	}
	var options redisguard.Options
	if len(os.Args) > 3 {
		options.ReplicaWait = redisguard.None
	}
	guard := must(redisguard.New(context.Background(), redis.NewUniversalClient(&driver), options))
	byNumber, byText := open[int64](guard), open[string](guard)
	for input.Scan() {
		if words := strings.SplitN(input.Text(), " ", 3); words[0] == "clear" {
			fmt.Println(must("OK", byText.Clear(context.Background())))
		} else if words[0] != "created" && words[0] != "get" {
			fmt.Println(useLock(guard, strings.Fields(input.Text())))
		} else if words[1] == "int" {
			answer(byNumber, words[0], must(strconv.ParseInt(words[2], 10, 64)))
		} else {
			answer(byText, words[0], words[2])
		}
	}
}

var lock *redisguard.Lock

func useLock(guard *redisguard.Guard, words []string) string {
	var err error
	switch ctx := context.Background(); words[0] {
	case "verify":
		err = lock.Verify(ctx)
	case "unlock":
		err = lock.Release(ctx)
	default:
		length, wait := must(time.ParseDuration(words[2]+"ms")), must(time.ParseDuration(words[3]+"ms"))
		if lock, err = guard.Lock(ctx, words[1], length, wait); err == nil {
			return fmt.Sprint("HELD ", lock.Fence())
		}
	}
	switch {
	case err == nil:
		return "OK"
	case errors.Is(err, redisguard.ErrLockTaken):
		return "TAKEN"
	case errors.Is(err, redisguard.ErrLockLost):
		return "LOST"
	}
	return "UNAVAILABLE"
}

func open[K comparable](guard *redisguard.Guard) *redisguard.Cache[K, any] {
	return must(redisguard.NewCache(guard, redisguard.CacheOptions[K, any]{
		Prefix: "order:", Filter: "orders", Shards: 64, MaxWait: time.Minute, Lease: time.Minute,
	}))
}

func answer[K comparable](orders *redisguard.Cache[K, any], verb string, id K) {
	if verb == "created" {
		fmt.Println(must("OK", orders.Created(context.Background(), id)))
		return
	}
	result := must(orders.Lookup(context.Background(), id, func(context.Context, K) (row any, err error) {
		fmt.Println("LOADING")
		input.Scan()
		err = json.Unmarshal(input.Bytes(), &row)
		return row, err
	}))
	fmt.Println(result.Status, string(must(json.Marshal(result.Value))))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
