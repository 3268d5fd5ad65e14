// The Go reader. ../README.md describes its input and output.
package main

import (
	"bufio"
	"context"
	"encoding/json"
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
	client := redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs: os.Args[2:], IsClusterMode: os.Args[1] == "cluster", ReadTimeout: time.Minute,
	})
	guard := must(redisguard.New(context.Background(), client, redisguard.Options{}))
	byNumber, byText := open[int64](guard), open[string](guard)
	for input.Scan() {
		if words := strings.SplitN(input.Text(), " ", 3); words[1] == "int" {
			answer(byNumber, words[0], must(strconv.ParseInt(words[2], 10, 64)))
		} else {
			answer(byText, words[0], words[2])
		}
	}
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
