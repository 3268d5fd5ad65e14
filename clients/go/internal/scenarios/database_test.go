package scenarios

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"example.com/redisguard/internal/servertest"
)

var errOwn = errors.New("no such order")

type database struct {
	mu     sync.Mutex
	rows   map[string]string
	counts map[string]int
	broken string
	held   chan struct{} // nil unless it is held
}

func newDatabase(ids []string) *database {
	db := &database{rows: map[string]string{}, counts: map[string]int{}}
	for _, id := range ids {
		db.rows[id] = "v" + id
	}
	return db
}

func (db *database) act(verb string, words []string) (results []string, isKnown bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	switch verb {
	case "put":
		db.rows[words[0]] = words[1]
	case "remove":
		delete(db.rows, words[0])
	case "hold":
		db.held = make(chan struct{})
	case "resume":
		close(db.held)
		db.held = nil
	case "break":
		db.broken = words[0]
	case "mend":
		db.broken = ""
	case "count":
		return one(db.counts[words[0]]), true
	default:
		return nil, false
	}
	return ok, true
}

// query is a load, a probe, or a scan, which takes every row.
func (db *database) query(ctx context.Context, kind string, ids []string) (map[string]string, error) {
	db.mu.Lock()
	found := map[string]string{}
	for _, id := range ids {
		if value, exists := db.rows[id]; exists {
			found[id] = value
		}
	}
	switch db.counts[kind+"s"]++; kind {
	case "load":
		db.counts["rows"] += len(ids)
	case "scan":
		found = maps.Clone(db.rows)
	}
	held := db.held
	db.mu.Unlock()
	if held != nil {
		select {
		case <-held:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	switch {
	case db.broken == kind:
		return nil, servertest.ErrDisk
	case db.broken == "own" && kind == "load":
		return nil, errOwn
	}
	return found, nil
}

func (db *database) probe(ctx context.Context, ids []string) ([]string, error) {
	found, err := db.query(ctx, "probe", ids)
	return slices.Collect(maps.Keys(found)), err
}

func (db *database) scan(ctx context.Context, add func(string) error) error {
	found, err := db.query(ctx, "scan", nil)
	for id := range found {
		if err := add(id); err != nil {
			return err
		}
	}
	return err
}
