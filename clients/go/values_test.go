package redisguard_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/redisguard"
)

type order struct {
	ID    int      `json:"id"`
	Items []string `json:"items"`
}

func TestValuesAreJSONAndEachCallerGetsItsOwn(t *testing.T) {
	servers, guard := connect(t)
	orders := newCache(t, guard, redisguard.CacheOptions[int, *order]{})
	token := takeLease(servers, "order:7")
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			got, err := orders.Get(t.Context(), 7, func(_ context.Context, id int) (*order, error) {
				return &order{id, []string{"tea"}}, nil
			})
			if err != nil || got.Items[0] != "tea" {
				t.Errorf("got %v, %v", got, err)
				return
			}
			got.Items[0] = "changed"
		})
	}
	awaitBlocked(t, servers, 1)
	servers.Routed("GUARD.UNLOCK order:7 " + token)
	callers.Wait()
	expectEqual(t, servers.Routed("GET order:7"), `{"id":7,"items":["tea"]}`)
}

func TestEmptyAndBinaryValuesAreValues(t *testing.T) {
	_, guard := connect(t)
	blobs := newCache(t, guard, redisguard.CacheOptions[string, []byte]{Codec: redisguard.Raw[[]byte]{}})
	for _, value := range []string{"", "NULL", "\x00\xff\r\n"} {
		for _, want := range []redisguard.Status{redisguard.Loaded, redisguard.Hit} {
			got, err := blobs.Lookup(t.Context(), value, func(_ context.Context, id string) ([]byte, error) { return []byte(id), nil })
			check(t, errors.Join(err, got.Err))
			expectEqual(t, got.Status, want)
			expectEqual(t, string(got.Value), value)
		}
	}
}

func TestAValueOfAnotherTypeIsAMiss(t *testing.T) {
	servers, guard := connect(t)
	servers.Routed(`SET order:1 {"id":1}`)
	orders := newCache(t, guard, textOptions{})
	expectStatus(t, orders, 1, redisguard.Loaded)
	expectStatus(t, orders, 1, redisguard.Hit)
}

func TestIDsAreSpeltSafelyOrRefused(t *testing.T) {
	_, guard := connect(t)
	type pair struct{ a, b string }
	expectEqual(t, newCache(t, guard, redisguard.CacheOptions[uint64, int]{}).Key(math.MaxUint64), "order:18446744073709551615")
	expectEqual(t, newCache(t, guard, redisguard.CacheOptions[time.Month, int]{}).Key(time.May), "order:5")
	expectEqual(t, newCache(t, guard, redisguard.CacheOptions[netip.Addr, int]{}).Key(netip.IPv6Loopback()), "order:::1")
	options := redisguard.CacheOptions[pair, int]{Prefix: "pair:"}
	_, err := redisguard.NewCache(guard, options)
	expectError(t, err, redisguard.ErrConfig)
	options.FormatID = func(id pair) string { return fmt.Sprintf("%q%q", id.a, id.b) }
	expectEqual(t, newCache(t, guard, options).Key(pair{"a", "b"}), `pair:"a""b"`)
}

func TestARowThatCannotBeStoredFailsItsWholeBatch(t *testing.T) {
	servers, guard := connect(t)
	numbers := newCache(t, guard, redisguard.CacheOptions[int, float64]{Backoff: redisguard.None})
	var tooMany []string
	for n := range 257 {
		tooMany = append(tooMany, strconv.Itoa(n))
	}
	for complaint, bad := range map[string]redisguard.Row[float64]{
		"cannot be encoded": {Value: math.NaN()},
		"the limit is 256":  {Tags: tooMany},
		"the limit is 1024": {Tags: []string{strings.Repeat("x", 1025)}},
		"has a TTL":         {TTL: -time.Second},
	} {
		_, err := numbers.GetManyTagged(t.Context(), []int{1, 2}, func(context.Context, []int) (map[int]redisguard.Row[float64], error) {
			return map[int]redisguard.Row[float64]{1: {Value: 1}, 2: bad}, nil
		})
		if !errors.Is(err, redisguard.ErrLoad) || !strings.Contains(err.Error(), complaint) {
			t.Errorf("got %v, want %q", err, complaint)
		}
		expectEqual(t, servers.Routed("GUARD.GET_RO order:1"), "MISS nil nil 0")
	}
}

func TestARefusalSaysWhenToRetryAndIsNotAMissingRow(t *testing.T) {
	_, guard := connect(t)
	orders := newCache(t, guard, textOptions{Backoff: 5 * time.Minute})
	_, err := orders.Get(t.Context(), 1, func(context.Context, int) (string, error) { return "", errDatabase })
	expectError(t, err, redisguard.ErrLoad)
	expectError(t, err, errDatabase)
	_, err = orders.Get(t.Context(), 1, loadText)
	expectError(t, err, redisguard.ErrRefused)
	refusal, _ := errors.AsType[*redisguard.RefusedError](err)
	if errors.Is(err, redisguard.ErrNotFound) || refusal.Status != redisguard.Failed || refusal.RetryAfter < time.Minute {
		t.Errorf("got %v", err)
	}
}

func TestOnlyALoadersOwnNotFoundStoresAMarker(t *testing.T) {
	_, guard := connect(t)
	orders := newCache(t, guard, textOptions{Backoff: 5 * time.Minute})
	users := newCache(t, guard, textOptions{Prefix: "user:"})
	_, err := orders.Get(t.Context(), 1, func(ctx context.Context, _ int) (string, error) {
		return users.Get(ctx, 9, func(context.Context, int) (string, error) {
			return "", fmt.Errorf("user 9: %w", redisguard.ErrNotFound)
		})
	})
	expectError(t, err, redisguard.ErrNotFound)
	expectStatus(t, users, 9, redisguard.Null)
	expectStatus(t, orders, 1, redisguard.Loaded)
}

func TestALargeIntegerInAMapIsNotRounded(t *testing.T) {
	servers, guard := connect(t)
	rows := newCache(t, guard, redisguard.CacheOptions[int, map[string]any]{})
	for range 2 {
		got, err := rows.Get(t.Context(), 1, func(context.Context, int) (map[string]any, error) {
			return map[string]any{"id": int64(1790000000000000123), "n": 7}, nil
		})
		check(t, err)
		expectEqual(t, got["id"], any(int64(1790000000000000123)))
		expectEqual(t, got["n"], any(7.0))
	}
	expectEqual(t, servers.Routed("GET order:1"), `{"id":1790000000000000123,"n":7}`)
}

func TestTheLoadersCallerGetsWhatAHitDoes(t *testing.T) {
	_, guard := connect(t)
	type user struct {
		Seen     time.Time
		Password string `json:"-"`
	}
	users := newCache(t, guard, redisguard.CacheOptions[int, user]{})
	load := func(context.Context, int) (user, error) { return user{time.Now(), "hunter2"}, nil }
	loaded, err := users.Get(t.Context(), 1, load)
	check(t, err)
	hit, err := users.Get(t.Context(), 1, load)
	check(t, err)
	expectEqual(t, loaded, hit)
	expectEqual(t, loaded.Password, "")
}

// shouting is a codec that changes what it is given.
type shouting struct{ redisguard.JSON[order] }

func (s shouting) Encode(value order) ([]byte, error) {
	return s.JSON.Encode(order{value.ID, strings.Fields(strings.ToUpper(strings.Join(value.Items, " ")))})
}

func TestARowThatItsCodecChangesIsNotStoredAndStartsNoBackoff(t *testing.T) {
	servers, guard := connect(t)
	orders := newCache(t, guard, redisguard.CacheOptions[int, order]{
		Codec: shouting{}, Backoff: time.Minute, Lease: time.Hour, OwnErrors: func(error) bool { return false },
	})
	_, err := orders.Get(t.Context(), 1, func(context.Context, int) (order, error) { return order{1, []string{"TEA", "cups"}}, nil })
	expectError(t, err, redisguard.ErrNotStorable)
	expectEqual(t, err.Error(), `redisguard: the loader failed: the row "1" cannot be stored: value.Items[1] is changed`)
	expectEqual(t, strings.Fields(servers.Routed("GUARD.GET order:1"))[0], "MISS")
}
