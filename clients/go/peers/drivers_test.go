// Package peers tests and measures the client beside other libraries. It is a module of its own, so that
// the client requires none of them.
package peers

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
	"example.com/redisguard/redisguardtest"
	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/lib/pq"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"gorm.io/gorm"
)

var check = servertest.Check

func newCache[V any](t *testing.T, codec redisguard.Codec[V]) *redisguard.Cache[int, V] {
	guard := redisguardtest.NewGuard(t, redisguard.Options{Timeout: servertest.Patience})
	cache, err := redisguard.NewCache(guard, redisguard.CacheOptions[int, V]{Prefix: "row:", Codec: codec, Backoff: 5 * time.Minute})
	check(t, err)
	return cache
}

// unreachable gives what each driver says of a server that is down, and then of its closed pool.
func unreachable(t *testing.T) (failures []error) {
	ctx, address := t.Context(), "127.0.0.1:"+servertest.FreePort()
	postgres := "postgres://app@" + address + "/shop?sslmode=disable"
	for driver, source := range map[string]string{"postgres": postgres, "mysql": "app@tcp(" + address + ")/shop"} {
		db, err := sql.Open(driver, source)
		check(t, err)
		failures = append(failures, db.PingContext(ctx))
		check(t, db.Close())
		failures = append(failures, db.PingContext(ctx))
	}
	pool, err := pgxpool.New(ctx, postgres)
	check(t, err)
	failures = append(failures, pool.Ping(ctx))
	pool.Close()
	documents, err := mongo.Connect(options.Client().SetHosts([]string{address}).SetServerSelectionTimeout(50 * time.Millisecond))
	check(t, err)
	failures = append(failures, pool.Ping(ctx), documents.Ping(ctx, nil))
	check(t, documents.Disconnect(ctx))
	return append(failures, documents.Ping(ctx, nil))
}

func TestADriversFailureStartsABackoffAndItsNotFoundDoesNot(t *testing.T) {
	for next, causes := range map[redisguard.Status][]error{
		redisguard.Loaded: {sql.ErrNoRows, pgx.ErrNoRows, gorm.ErrRecordNotFound, mongo.ErrNoDocuments, mongo.ErrFileNotFound},
		redisguard.Failed: append(unreachable(t),
			&pgconn.PgError{Code: "53300"}, pgconn.ErrConnClosed, pgx.ErrTxClosed, &pq.Error{Code: "57014"},
			&mysql.MySQLError{Number: 1040}, mysql.ErrInvalidConn, mysql.ErrBusyBuffer, mysql.ErrMalformPkt, mysql.ErrPktSync,
			gorm.ErrInvalidDB, gorm.ErrInvalidTransaction, mongo.CommandError{Code: 91}),
	} {
		rows := newCache[int](t, nil)
		for id, cause := range causes {
			_, err := rows.Get(t.Context(), id, func(context.Context, int) (int, error) { return 0, fmt.Errorf("finding a row: %w", cause) })
			got, _ := rows.Lookup(t.Context(), id, func(context.Context, int) (int, error) { return 1, nil })
			if cause == nil || got.Status != next {
				t.Errorf("after %T, %v: got %v, want %v", cause, err, got.Status, next)
			}
		}
	}
}
