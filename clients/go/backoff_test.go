package redisguard_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"example.com/redisguard"
	"github.com/redis/go-redis/v9"
)

// listError cannot be compared with ==.
type listError []string

func (listError) Error() string { return "invalid fields" }

// The drivers' own errors are tested in peers/.
func TestOnlyAFailureOfTheDatabaseStartsABackoff(t *testing.T) {
	_, guard := connect(t)
	orders := newCache(t, guard, textOptions{Backoff: 5 * time.Minute})
	missing := filepath.Join(t.TempDir(), "missing")
	_, noFile := os.Open(missing)
	_, noSocket := net.Dial("unix", missing)
	_, badURL := url.Parse("%" + t.Name())
	id := 0
	for next, causes := range map[redisguard.Status][]error{
		redisguard.Loaded: {sql.ErrNoRows, redis.Nil, noFile, badURL, context.Canceled, errors.New("forbidden"), listError{"name"}},
		redisguard.Failed: {
			noSocket, context.DeadlineExceeded, io.ErrUnexpectedEOF, driver.ErrBadConn, sql.ErrConnDone, redis.ErrPoolTimeout,
			errDatabase, errors.Join(sql.ErrNoRows, net.ErrClosed),
		},
	} {
		for _, cause := range causes {
			for _, failure := range []error{cause, fmt.Errorf("finding an order: %w", cause)} {
				id++
				_, err := orders.Get(t.Context(), id, func(context.Context, int) (string, error) { return "", failure })
				expectError(t, err, redisguard.ErrLoad)
				if result, _ := orders.Lookup(t.Context(), id, loadText); result.Status != next {
					t.Errorf("after %q: got %v, want %v", failure, result.Status, next)
				}
			}
		}
	}
}

func TestOwnErrorsReplacesTheRule(t *testing.T) {
	_, guard := connect(t)
	orders := newCache(t, guard, textOptions{Backoff: 5 * time.Minute, OwnErrors: func(err error) bool { return err == io.EOF }})
	for id, failure := range []error{io.EOF, errors.New("forbidden")} {
		_, err := orders.Get(t.Context(), id, func(context.Context, int) (string, error) { return "", failure })
		expectError(t, err, failure)
	}
	expectStatus(t, orders, 0, redisguard.Loaded)
	expectStatus(t, orders, 1, redisguard.Failed)
}
