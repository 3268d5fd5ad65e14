// Package readthrough shows read-through caching with go-redis and the guard module.
package readthrough

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrNotFound means that there is no such row. Loaders return it too.
var ErrNotFound = errors.New("no such row")

// RefusedError means that the read was turned away. The row may well exist: answer 503, never 404.
type RefusedError struct {
	Status     string
	RetryAfter time.Duration
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("%s: retry after %v", e.Status, e.RetryAfter)
}

// Gate is a filter's key and the row's id.
type Gate struct{ Filter, ID string }

const (
	usualLease = 3 * time.Second
	maxWait    = 30 * time.Second // for another caller's load, unless the context ends first
)

// Get returns the row. The gate may be nil.
func Get(ctx context.Context, rdb *redis.Client, key string, gate *Gate, load func() (string, error)) (string, error) {
	return GetFrom(ctx, rdb, key, gate, load)
}

// GetFrom is Get for any client, a cluster's too.
func GetFrom(ctx context.Context, rdb redis.UniversalClient, key string, gate *Gate, load func() (string, error)) (string, error) {
	reply, err := await(ctx, rdb, key, gate)
	if err != nil {
		return "", err
	}
	status, _ := reply[0].(string)
	value, hasValue := reply[1].(string)
	token, mustLoad := reply[2].(string)
	ms, _ := reply[3].(int64)

	switch {
	case mustLoad:
	case hasValue:
		return value, nil
	case status == "NULL" || status == "ABSENT" || status == "INVALID":
		return "", ErrNotFound
	default:
		return "", &RefusedError{status, time.Duration(ms) * time.Millisecond}
	}

	// Deferred, so that the lease ends even if the loader panics.
	finish := []any{"GUARD.UNLOCK", key, token, "BACKOFF", "1s"}
	steady := context.WithoutCancel(ctx)
	loading, stop := context.WithCancel(steady)
	length := usualLease // A reply with a value does not give it.
	if !hasValue {
		length = time.Duration(ms) * time.Millisecond
	}
	go renew(loading, rdb, key, token, length)
	defer func() {
		stop()
		// redis.Nil is a fill that lost to an invalidation, which is as it should be.
		if failure := rdb.Do(steady, finish...).Err(); failure != nil && failure != redis.Nil {
			log.Printf("%q was not cached: %v", key, failure)
			rdb.Do(steady, "GUARD.UNLOCK", key, token) // Failing that, the lease lapses.
		}
	}()

	row, err := load()
	switch {
	case err == nil:
		finish = []any{"GUARD.SETJITTER", key, row, "TOKEN", token}
	case errors.Is(err, ErrNotFound):
		finish = []any{"GUARD.SETNULL", key, "TOKEN", token}
	case ctx.Err() != nil: // A cancelled caller says nothing about the database.
		finish = []any{"GUARD.UNLOCK", key, token}
	case hasValue:
		log.Printf("refreshing %q failed; serving the cached value: %v", key, err)
		row, err = value, nil
	}
	return row, err
}

// renew keeps a slow load's lease, so that no other caller loads too.
func renew(ctx context.Context, rdb redis.UniversalClient, key, token string, length time.Duration) {
	for sleep(ctx, min(length, usualLease)/3) == nil {
		rdb.Do(ctx, "GUARD.RENEW", key, token, fmt.Sprint(length.Milliseconds(), "ms")) // If it fails, the next may not.
	}
}

// await polls while another caller loads: with WAIT, waiters could take every connection of the
// pool, and leave none for the fill.
func await(ctx context.Context, rdb redis.UniversalClient, key string, gate *Gate) ([]any, error) {
	for deadline := time.Now().Add(maxWait); ; {
		reply, err := read(ctx, rdb, key, gate)
		if err != nil || reply[0] != "BUSY" || time.Now().After(deadline) {
			return reply, err
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func read(ctx context.Context, rdb redis.UniversalClient, key string, gate *Gate) ([]any, error) {
	if gate == nil {
		return rdb.Do(ctx, "GUARD.GET", key).Slice()
	}
	reply, err := rdb.Do(ctx, "GUARD.GET", key, "FILTER", gate.Filter, gate.ID).Slice()
	if !redis.HasErrorPrefix(err, "CROSSSLOT") && !redis.HasErrorPrefix(err, "TRYAGAIN") {
		return reply, err
	}
	// The filter is in another slot of a cluster, so carry its answer to the key.
	word, err := rdb.Do(ctx, "GUARD.BFCHECK", gate.Filter, gate.ID, "GATE").Text()
	if err != nil {
		word = "OPEN"
	}
	return rdb.Do(ctx, "GUARD.GET", key, "GATE", word).Slice()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
