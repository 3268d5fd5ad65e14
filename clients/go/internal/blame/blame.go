// Package blame tells a failing database from a loader's own answers, such as "not found" or "forbidden".
// It knows drivers by name, since few applications link more than one.
package blame

import (
	"database/sql"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// The errors whose types these packages declare.
var drivers = []string{
	"github.com/jackc/", "github.com/lib/pq", "github.com/uptrace/bun/driver/", "github.com/go-pg/pg",
	"github.com/go-sql-driver/mysql", "github.com/go-mysql-org/go-mysql",
	"github.com/mattn/go-sqlite3", "modernc.org/sqlite", "github.com/glebarez/go-sqlite", "github.com/ncruces/go-sqlite3",
	"github.com/microsoft/go-mssqldb", "github.com/denisenkom/go-mssqldb", "github.com/godror/godror", "github.com/sijms/go-ora",
	"github.com/ClickHouse/", "github.com/gocql/gocql", "github.com/apache/cassandra-gocql-driver",
	"go.mongodb.org/mongo-driver", "github.com/redis/go-redis/", "crypto/tls",
}

// Errors from errors.New have no type to go by. These are whole messages,
var messages = []string{
	"invalid connection", "bad connection", "busy buffer", "malformed packet", // MySQL
	"closed pool", "conn closed", "tx is closed", // pgx
	"invalid db", "invalid transaction", // GORM
	"client is disconnected", "server selection timeout", // MongoDB
}

// and these their beginnings.
var beginnings = []string{
	"sql: ", "driver: ", "pq: ", "redis: ", "gocql: ", "commands out of sync",
	"rpc error: code = Unavailable", "rpc error: code = DeadlineExceeded", "rpc error: code = ResourceExhausted",
}

var (
	brokenStreams = []error{io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe, io.ErrShortWrite, io.ErrNoProgress}
	// Other drivers' "not found" is in none of the lists above.
	notFound = []error{sql.ErrNoRows, redis.Nil, fs.ErrNotExist}
)

// IsDatabase reports whether err, or any of its causes, is a failure of I/O, a time-out, or an error of
// a driver or a pool that does not mean "not found".
func IsDatabase(err error) bool {
	switch it := err.(type) {
	case nil:
		return false
	case interface{ Unwrap() []error }:
		return isFailure(err) || slices.ContainsFunc(it.Unwrap(), IsDatabase)
	// With a Unix socket, a server that is down is a file that does not exist.
	case *net.OpError:
		return true
	}
	return isFailure(err) || IsDatabase(errors.Unwrap(err))
}

func isFailure(err error) bool {
	if slices.ContainsFunc(notFound, func(answer error) bool { return errors.Is(err, answer) }) {
		return false
	}
	switch it := err.(type) {
	case *url.Error:
		return it.Op != "parse"
	// A context's deadline and a system call's error are net.Errors too.
	case net.Error, *fs.PathError, interface{ SQLState() string }:
		return true
	}
	kind := reflect.TypeOf(err)
	if kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	if hasPrefixIn(drivers, kind.PkgPath()) || slices.Contains(brokenStreams, err) {
		return true
	}
	return errors.Unwrap(err) == nil && (slices.Contains(messages, err.Error()) || hasPrefixIn(beginnings, err.Error()))
}

func hasPrefixIn(prefixes []string, text string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
