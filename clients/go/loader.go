package redisguard

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/redisguard/internal/values"
)

const (
	mostTags   = 256
	longestTag = 1024
)

// Row is what a loader found, and how it is to be stored.
type Row[V any] struct {
	Value V
	// Missing means "no such row". The marker gets the row's tags and TTL.
	Missing bool
	// Tags name what the row depends on, for [Guard.InvalidateTag]: at most 256, of 1,024 bytes each.
	Tags []string
	// TTL, unless zero, replaces the cache's TTL. For a missing row it replaces NullTTL, up to 5 min.
	TTL time.Duration
	// NoStore gives the row to the callers who share this load, and to no cache.
	NoStore bool
}

// row is an encoded Row.
type row struct {
	outcome outcome // Loaded or Null
	tags    []string
	ttl     time.Duration
	noStore bool
	// isOutdated is set if it changed during its load, so that the lease no longer held.
	isOutdated bool
}

var missingRow = row{outcome: outcome{status: Null}}

// loader is the application's loader and probe, with their types erased.
type loader interface {
	// rows returns one for each item.
	rows(ctx context.Context, items []*item) ([]row, error)
	// mayProbe is false for a tagging loader, which may describe a marker too.
	mayProbe() bool
	// probe returns the spellings of the ids that exist.
	probe(ctx context.Context, items []*item) (map[string]bool, error)
}

type typedLoader[K comparable, V any] struct {
	cache     *Cache[K, V]
	ids       []K
	load      func(context.Context, []K) (map[K]Row[V], error)
	isTagging bool
}

func (l *typedLoader[K, V]) idsOf(items []*item) []K {
	ids := make([]K, len(items))
	for i, it := range items {
		ids[i] = l.ids[it.index]
	}
	return ids
}

func (l *typedLoader[K, V]) rows(ctx context.Context, items []*item) ([]row, error) {
	found, err := l.load(ctx, l.idsOf(items))
	if err != nil {
		return nil, err
	}
	// By spelling: an id that holds a pointer or a time may come back unequal.
	byName := make(map[string]Row[V], len(found))
	for id, it := range found {
		byName[l.cache.spell(id)] = it
	}
	rows := slices.Repeat([]row{missingRow}, len(items))
	for i, asked := range items {
		if it, ok := byName[asked.id]; ok {
			if rows[i], err = l.encode(it); err != nil {
				return nil, fmt.Errorf("the row %q %w", asked.id, err)
			}
		}
	}
	return rows, nil
}

// encode fails as the server would, but before any row of the batch is stored.
func (l *typedLoader[K, V]) encode(it Row[V]) (row, error) {
	encoded := row{outcome: outcome{status: Null}, tags: slices.Compact(slices.Sorted(slices.Values(it.Tags))), ttl: it.TTL, noStore: it.NoStore}
	if len(encoded.tags) > mostTags {
		return row{}, fmt.Errorf("has %d tags; the limit is %d", len(encoded.tags), mostTags)
	}
	for _, tag := range encoded.tags {
		if len(tag) > longestTag {
			return row{}, fmt.Errorf("has a tag of %d bytes; the limit is %d", len(tag), longestTag)
		}
	}
	if it.TTL < 0 || it.TTL > longestTime {
		return row{}, fmt.Errorf("has a TTL of %v; it must be 1 ms to 100 years", it.TTL)
	}
	if it.Missing {
		return encoded, nil
	}
	data, err := l.cache.codec.Encode(it.Value)
	if err != nil {
		return row{}, fmt.Errorf("%w: it cannot be encoded: %w", ErrNotStorable, err)
	}
	// The loader's caller gets what a later hit would, and a value that cannot be read back is not stored.
	encoded.outcome = outcome{status: Loaded, stored: string(data)}
	if encoded.outcome.value, err = l.cache.decode(encoded.outcome.stored); err != nil {
		return row{}, fmt.Errorf("%w: it cannot be decoded once it is encoded: %w", ErrNotStorable, err)
	}
	if difference := values.Compare(&it.Value, encoded.outcome.value.(*V)); difference != nil {
		return row{}, fmt.Errorf("%w: %w", ErrNotStorable, difference)
	}
	return encoded, nil
}

func (l *typedLoader[K, V]) mayProbe() bool { return !l.isTagging && l.cache.probe != nil }

func (l *typedLoader[K, V]) probe(ctx context.Context, items []*item) (map[string]bool, error) {
	ids, err := l.cache.probe(ctx, l.idsOf(items))
	exists := make(map[string]bool, len(ids))
	for _, id := range ids {
		exists[l.cache.spell(id)] = true
	}
	return exists, err
}
