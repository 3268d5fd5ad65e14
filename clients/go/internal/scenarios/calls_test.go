package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
	"example.com/redisguard/redisguardtest"
)

type (
	cache  = redisguard.Cache[string, string]
	result = redisguard.Result[string]
	tagged = redisguard.Row[string]
)

type opened struct {
	guard *redisguard.Guard
	cache *cache
}

// call runs the verbs that call the client.
func (w *world) call(ctx context.Context, s step, verb string, words []string) ([]string, error) {
	with := cmp.Or(s.With, "a")
	if verb == "open" {
		return ok, w.open(ctx, s, words)
	}
	guard, cache := w.caches[with].guard, w.caches[with].cache
	duration := func(i int) time.Duration { return millis(number(words[i])).duration() }
	switch verb {
	case "get", "get_many":
		return w.read(ctx, cache, s, verb, words)
	case "warm":
		return ok, w.warm(ctx, cache, s, words)
	case "invalidate", "invalidate_many":
		return ok, cache.Invalidate(ctx, words...)
	case "created":
		return ok, cache.Created(ctx, words[0])
	case "deleted":
		return ok, cache.Deleted(ctx, words[0])
	case "invalidate_softly":
		return ok, cache.InvalidateSoftly(ctx, words[0], duration(1))
	case "clear":
		return ok, cache.Clear(ctx)
	case "invalidate_tag":
		return ok, guard.InvalidateTagWith(ctx, words[0], redisguard.TagOptions{Soft: s.Soft.duration(), Settle: s.Settle.duration()})
	case "rebuild":
		size := redisguard.FilterSize{Capacity: number(words[0]), ErrorRate: errorRate, Trust: s.Trust.duration()}
		return named(cache.RebuildFilter(ctx, size, w.db.scan), "COMMITTED")
	case "lock":
		lock, err := guard.Lock(ctx, words[0], duration(1), duration(2))
		if err == nil {
			w.locks.Store(with+" "+words[0], lock)
		}
		return named(err, "HELD")
	case "held", "fence", "verify", "await_loss":
		kept, _ := w.locks.Load(with + " " + words[0])
		switch lock := kept.(*redisguard.Lock); verb {
		case "held":
			return one(lock.Held()), nil
		case "fence":
			return one(lock.Fence()), nil
		case "verify":
			return ok, lock.Verify(ctx)
		default:
			<-lock.Done()
			return ok, nil
		}
	case "unlock":
		if lock, exists := w.locks.LoadAndDelete(with + " " + words[0]); exists {
			return ok, lock.(*redisguard.Lock).Release(ctx)
		}
		return one("NONE"), nil
	case "throttle":
		it, err := guard.ThrottleN(ctx, words[0], number(words[1]), duration(2), number(words[3]))
		return one(fmt.Sprint(it.Allowed, it.Remaining, it.RetryAfter.Milliseconds())), err
	case "stat":
		return one(stat(guard, cache.Counts(), words[0])), nil
	}
	panic("unknown verb " + verb)
}

// named gives the suite's word for what Go reports as an error.
func named(err error, success string) ([]string, error) {
	words := map[error]string{
		nil: success, redisguard.ErrRebuildBusy: "BUSY", redisguard.ErrRebuildEmpty: "EMPTY", redisguard.ErrLockTaken: "TAKEN",
	}
	for known, word := range words {
		if errors.Is(err, known) {
			return one(word), nil
		}
	}
	return nil, err
}

func (w *world) open(ctx context.Context, s step, names []string) (err error) {
	var guard *redisguard.Guard
	options := s.Client.options(slog.New(slog.NewTextHandler(w.t.Output(), nil)))
	if len(names) > 1 {
		guard = w.caches[names[1]].guard
	} else if w.servers == nil {
		guard = redisguardtest.NewGuard(w.t, options)
	} else {
		client := w.servers.Connect(w.t, w.driver)
		if guard, err = redisguard.New(ctx, client, options); err != nil {
			return err
		}
		w.t.Cleanup(func() { _ = guard.Close() }) // A scenario may end with writes pending.
	}
	made, err := redisguard.NewCache(guard, s.Cache.options(w.db))
	if err == nil {
		w.caches[names[0]] = opened{guard, made}
	}
	return err
}

func (w *world) read(ctx context.Context, c *cache, s step, verb string, ids []string) ([]string, error) {
	l := loader{w.db, c, s.Load}
	if c = c.Caller(s.Caller); s.Fresh {
		c = c.Fresh()
	}
	if s.MaxStaleness != nil {
		c = c.MaxStaleness(s.MaxStaleness.duration())
	}
	results := make([]result, 1)
	var err error
	switch {
	case verb == "get" && s.Load.isTagging():
		results[0], err = c.LookupTagged(ctx, ids[0], l.oneTagged)
	case verb == "get":
		results[0], err = c.Lookup(ctx, ids[0], l.one)
	case s.Load.isTagging():
		results, err = c.GetManyTagged(ctx, ids, l.manyTagged)
	default:
		results, err = c.GetMany(ctx, ids, l.many)
	}
	var words []string
	for _, it := range results {
		words = append(words, strings.TrimSpace(it.Status.String()+" "+it.Value))
	}
	return words, err
}

func (w *world) warm(ctx context.Context, c *cache, s step, ids []string) error {
	for deadline := time.Now().Add(servertest.Patience); time.Now().Before(deadline); {
		before := w.servers.Sent("guard.get")
		if _, err := w.read(ctx, c, s, "get_many", ids); err != nil || w.servers.Sent("guard.get") == before {
			return err
		}
	}
	return errors.New("the local cache does not keep them")
}

type loader struct {
	db    *database
	cache *cache
	loadSettings
}

func (l loader) many(ctx context.Context, ids []string) (map[string]string, error) {
	if len(l.Reads) > 0 {
		inner := loader{l.db, l.cache, loadSettings{Reads: l.Reads[1:]}}
		if _, err := l.cache.Get(ctx, l.Reads[0], inner.one); err != nil && !errors.Is(err, redisguard.ErrNotFound) {
			return nil, err
		}
	}
	return l.db.query(ctx, "load", ids)
}

func (l loader) one(ctx context.Context, id string) (string, error) {
	found, err := l.many(ctx, []string{id})
	if _, exists := found[id]; err == nil && !exists {
		err = redisguard.ErrNotFound
	}
	return found[id], err
}

func (l loader) manyTagged(ctx context.Context, ids []string) (map[string]tagged, error) {
	found, err := l.many(ctx, ids)
	rows := map[string]tagged{}
	for _, id := range ids {
		value, exists := found[id]
		row := tagged{Value: value, Missing: !exists, TTL: givenTime(l.TTL), NoStore: l.Store != nil && !*l.Store}
		for _, tag := range l.Tags {
			row.Tags = append(row.Tags, strings.ReplaceAll(tag, "$id", id))
		}
		rows[id] = row
	}
	return rows, err
}

func (l loader) oneTagged(ctx context.Context, id string) (tagged, error) {
	rows, err := l.manyTagged(ctx, []string{id})
	return rows[id], err
}

func stat(guard *redisguard.Guard, n redisguard.Counts, name string) any {
	value, isKnown := map[string]any{
		"in_outage":      map[bool]int{true: 1}[guard.InOutage()],
		"pending_writes": guard.PendingWrites(), "dropped_writes": guard.DroppedWrites(), "local_entries": guard.LocalEntries(),
		"hit": n.Hit, "stale": n.Stale, "loaded": n.Loaded, "null": n.Null, "absent": n.Absent, "failed": n.Failed,
		"unconfirmed": n.Unconfirmed, "loads": n.Loads, "failed_loads": n.FailedLoads, "probes": n.Probes,
		"load_ms": n.LoadTime.Milliseconds(),
	}[name]
	if !isKnown {
		panic("unknown stat " + name)
	}
	return value
}
