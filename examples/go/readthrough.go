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

// Get returns the row. The gate may be nil.
func Get(ctx context.Context, rdb *redis.Client, key string, gate *Gate, load func() (string, error)) (string, error) {
	reply, err := read(ctx, rdb, key, gate)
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

	row, err := load()
	finish := []any{"GUARD.UNLOCK", key, token, "BACKOFF", "1s"}
	switch {
	case err == nil:
		finish = []any{"GUARD.SETJITTER", key, row, "TOKEN", token}
	case errors.Is(err, ErrNotFound):
		finish = []any{"GUARD.SETNULL", key, "TOKEN", token}
	case ctx.Err() != nil: // A cancelled caller says nothing about the database.
		finish = []any{"GUARD.UNLOCK", key, token}
	case hasValue:
		log.Printf("refreshing %s failed; serving the cached value: %v", key, err)
		row, err = value, nil
	}
	// redis.Nil is a fill that lost to an invalidation, which is as it should be.
	if failure := rdb.Do(context.WithoutCancel(ctx), finish...).Err(); failure != nil && failure != redis.Nil {
		return "", failure
	}
	return row, err
}

// read polls while another caller loads: with WAIT, waiters could take every connection of the
// pool, and leave none for the fill.
func read(ctx context.Context, rdb *redis.Client, key string, gate *Gate) ([]any, error) {
	get := []any{"GUARD.GET", key}
	if gate != nil {
		get = append(get, "FILTER", gate.Filter, gate.ID)
	}
	for tries := 0; ; tries++ {
		reply, err := rdb.Do(ctx, get...).Slice()
		if err != nil || reply[0] != "BUSY" || tries == 60 {
			return reply, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}
