package redisguard

import (
	"context"
	"errors"
	"time"

	"example.com/redisguard/internal/keyspace"
	"example.com/redisguard/internal/values"
)

// Cache is the rows of one table, read through Redis. Its ids are K and its values are V.
//
// A loader runs in the caller's goroutine, except to refresh a value in the background. It then gets
// the values of the caller's context, but not its end. A loader that reads the cache must pass on
// the context that it was given.
type Cache[K comparable, V any] struct {
	view
	spell func(K) string
	codec Codec[V]
	copy  func(*V) V // nil if each hit must be decoded
	probe func(context.Context, []K) ([]K, error)
}

// table is a cache without its types.
type table struct {
	guard *Guard
	keys  keyspace.Space
	times times

	maxWait, backoff time.Duration
	refreshesInline  bool
	ownErrors        func(error) bool
	decode           func(stored string) (any, error)

	recent   *recentLoads // only with a probe
	counters counters
	followed followed
}

// view is a table with one caller's options.
type view struct {
	*table
	isFresh      bool
	caller       string
	maxStaleness string // as MAXSTALE takes it, or ""
	misuse       error  // of an option, for its reads to return
}

func (v *view) route(key string) route { return route{key, v.maxStaleness, v.isFresh} }

// NewCache makes a cache. Make each once: a FilterSource is used until the Guard is closed.
func NewCache[K comparable, V any](guard *Guard, options CacheOptions[K, V]) (*Cache[K, V], error) {
	err := options.check()
	if err != nil {
		return nil, err
	}
	c := &Cache[K, V]{spell: options.FormatID, codec: options.Codec, probe: options.Probe}
	if c.spell == nil {
		if c.spell, err = spellingOf[K](); err != nil {
			return nil, err
		}
	}
	if c.codec == nil {
		c.codec = JSON[V]{}
	}
	if _, isJSON := c.codec.(JSON[V]); isJSON {
		c.copy = values.Copier[V]()
	}
	c.table = &table{
		guard: guard,
		keys:  keyspace.New(options.Prefix, options.Version, options.Filter, options.Shards),
		times: times{
			ttl: options.TTL, jitter: options.Jitter, stale: options.Stale, early: options.Early,
			null: options.NullTTL, lease: options.Lease, settle: options.Settle, load: options.LoadTimeout,
		},
		maxWait:         setting(options.MaxWait, defaultMaxWait),
		backoff:         setting(options.Backoff, time.Second),
		refreshesInline: options.RefreshInline,
		ownErrors:       options.OwnErrors,
		decode: func(stored string) (any, error) {
			value, err := c.codec.Decode([]byte(stored))
			return &value, err
		},
	}
	if options.MaxStaleness != 0 {
		c.maxStaleness = spellStaleness(options.MaxStaleness)
	}
	if c.probe != nil {
		c.recent = new(recentLoads)
	}
	if source := options.FilterSource; source != nil {
		size, every, scan := source.Size, source.Every, c.spelt(source.Scan)
		guard.link.Go(func() { c.keep(guard.link.Life, size, every, scan) })
	}
	guard.register(c.table)
	return c, nil
}

// Fresh returns the same cache, for reads that never take a stale value.
func (c *Cache[K, V]) Fresh() *Cache[K, V] {
	fresh := *c
	fresh.isFresh = true
	return &fresh
}

// Caller returns the same cache, for reads by a caller whom the policy's defence should watch.
func (c *Cache[K, V]) Caller(name string) *Cache[K, V] {
	named := *c
	named.caller = name
	return &named
}

// Key returns the Redis key of a row.
func (c *Cache[K, V]) Key(id K) string { return c.keys.Key(c.spell(id)) }

// Get returns a row, calling load only if this caller wins the right to. The loader returns
// [ErrNotFound] for "no such row", and so does Get. A read that is turned away is a [*RefusedError].
func (c *Cache[K, V]) Get(ctx context.Context, id K, load func(context.Context, K) (V, error)) (V, error) {
	return valueOf(c.Lookup(ctx, id, load))
}

// GetTagged is Get with a loader that can tag its row, set its TTL or say not to store it.
func (c *Cache[K, V]) GetTagged(ctx context.Context, id K, load func(context.Context, K) (Row[V], error)) (V, error) {
	return valueOf(c.LookupTagged(ctx, id, load))
}

// Lookup is Get with the read's Status. "No such row" and refusals are in the Result, not the error.
func (c *Cache[K, V]) Lookup(ctx context.Context, id K, load func(context.Context, K) (V, error)) (Result[V], error) {
	return c.readOne(ctx, id, load, nil)
}

// LookupTagged is Lookup with the loader of GetTagged.
func (c *Cache[K, V]) LookupTagged(ctx context.Context, id K, load func(context.Context, K) (Row[V], error)) (Result[V], error) {
	return c.readOne(ctx, id, nil, load)
}

// GetMany reads rows in one pipeline and loads the missing ones together. The results are in the
// order of the ids. An id that the loader leaves out has no row.
func (c *Cache[K, V]) GetMany(ctx context.Context, ids []K, load func(context.Context, []K) (map[K]V, error)) ([]Result[V], error) {
	return c.readMany(ctx, ids, false, func(ctx context.Context, ids []K) (map[K]Row[V], error) {
		values, err := load(ctx, ids)
		rows := make(map[K]Row[V], len(values))
		for id, value := range values {
			rows[id] = Row[V]{Value: value}
		}
		return rows, err
	})
}

// GetManyTagged is GetMany with a loader that describes each row. An id that it leaves out has no row and no tags.
func (c *Cache[K, V]) GetManyTagged(ctx context.Context, ids []K, load func(context.Context, []K) (map[K]Row[V], error)) ([]Result[V], error) {
	return c.readMany(ctx, ids, true, load)
}

func valueOf[V any](result Result[V], err error) (V, error) {
	if err == nil {
		err = result.Err
	}
	return result.Value, err
}

// readOne takes one of the two kinds of loader.
func (c *Cache[K, V]) readOne(ctx context.Context, id K, plain func(context.Context, K) (V, error), tagging func(context.Context, K) (Row[V], error)) (Result[V], error) {
	if c.guard.options.Observer == nil {
		return c.lookUp(ctx, id, plain, tagging)
	}
	results, err := observed(ctx, c.table, func(ctx context.Context) ([]Result[V], error) {
		result, err := c.lookUp(ctx, id, plain, tagging)
		if err != nil {
			return nil, err
		}
		return []Result[V]{result}, nil
	})
	if err != nil {
		return Result[V]{}, err
	}
	return results[0], nil
}

func (c *Cache[K, V]) lookUp(ctx context.Context, id K, plain func(context.Context, K) (V, error), tagging func(context.Context, K) (Row[V], error)) (Result[V], error) {
	name := c.spell(id)
	if result, ok := c.kept(ctx, name); ok {
		c.counters.reads[result.Status].Add(1)
		return result, nil
	}
	first := item{id: name}
	if value, isHit, err := c.tryHit(ctx, &first); err != nil {
		return Result[V]{}, err
	} else if isHit {
		c.counters.reads[Hit].Add(1)
		return Result[V]{Status: Hit, Value: value}, nil
	}
	// A copy, so that a hit's stays on the stack.
	one := new(first)
	source := &typedLoader[K, V]{cache: c, ids: []K{id}, isTagging: tagging != nil}
	source.load = func(ctx context.Context, ids []K) (map[K]Row[V], error) {
		var row Row[V]
		var err error
		if tagging != nil {
			row, err = tagging(ctx, ids[0])
		} else {
			row.Value, err = plain(ctx, ids[0])
		}
		if errors.Is(err, ErrNotFound) && !errors.Is(err, errNoRow) {
			row.Missing, err = true, nil
		}
		return map[K]Row[V]{ids[0]: row}, err
	}
	if err := c.read(ctx, []*item{one}, source); err != nil {
		return Result[V]{}, err
	}
	c.counters.reads[one.outcome.status].Add(1)
	return resultOf[V](one.outcome), nil
}

func (c *Cache[K, V]) readMany(ctx context.Context, ids []K, isTagging bool, load func(context.Context, []K) (map[K]Row[V], error)) ([]Result[V], error) {
	if c.guard.options.Observer == nil {
		return c.lookUpAll(ctx, ids, isTagging, load)
	}
	return observed(ctx, c.table, func(ctx context.Context) ([]Result[V], error) { return c.lookUpAll(ctx, ids, isTagging, load) })
}

func (c *Cache[K, V]) lookUpAll(ctx context.Context, ids []K, isTagging bool, load func(context.Context, []K) (map[K]Row[V], error)) ([]Result[V], error) {
	// The loader has its own copy of the ids: a background refresh outlives the caller's slice.
	source := &typedLoader[K, V]{cache: c, ids: make([]K, 0, len(ids)), load: load, isTagging: isTagging}
	byName := make(map[string]*item, len(ids))
	asked, distinct := make([]*item, len(ids)), make([]*item, 0, len(ids))
	results := make([]Result[V], len(ids))
	for i, id := range ids {
		name := c.spell(id)
		if result, ok := c.kept(ctx, name); ok {
			results[i] = result
			continue
		}
		if asked[i] = byName[name]; asked[i] == nil {
			asked[i] = &item{id: name, index: len(distinct)}
			byName[name] = asked[i]
			distinct, source.ids = append(distinct, asked[i]), append(source.ids, id)
		}
	}
	if err := c.read(ctx, distinct, source); err != nil {
		return nil, err
	}
	for i, it := range asked {
		if it != nil {
			results[i] = resultOf[V](it.outcome)
		}
		c.counters.reads[results[i].Status].Add(1)
	}
	return results, nil
}
