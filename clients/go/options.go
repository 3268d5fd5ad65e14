package redisguard

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"time"
)

const (
	// None asks for zero in a setting whose zero value means its default, as -1 does in go-redis.
	None = -1
	// Forever is for [CacheOptions.Stale]: the key has no TTL.
	Forever time.Duration = math.MaxInt64
)

const (
	longestTime    = 36_500 * 24 * time.Hour
	longestMarker  = 5 * time.Minute // and back-off
	longestLease   = time.Hour
	mostShards     = math.MaxUint16
	defaultMaxWait = 5 * time.Second
)

// Options are the settings of a [Guard]. The zero value of each field means its default.
type Options struct {
	// Timeout is how long Redis may take before it counts as down. The client's ReadTimeout, or 2 s if that is more.
	Timeout time.Duration
	// StartInOutage lets New succeed while Redis is unavailable.
	StartInOutage bool
	// LocalCache is how many answers are kept in this process, for hot keys and for outages. Off.
	LocalCache int
	// AbsentTTL is how long the local cache may still find a new row Absent, or serve a value whose tag
	// another process has invalidated, or None. 1 s.
	AbsentTTL time.Duration
	// OutageServing is how long the local cache serves its values as Stale in an outage, or None. 5 min.
	OutageServing time.Duration
	// OutageLoads is how many loaders may run at once while Redis grants no leases. 16.
	OutageLoads int
	// BackgroundRefreshes is how many refreshes of stale values may run at once. 8.
	BackgroundRefreshes int
	// WaitingConnections is how many private connections may wait on the server. Further waiters poll. 32.
	WaitingConnections int
	// PendingWrites is how many keys and tags with a failed write are kept for retrying, or None.
	// Past that, a whole cache is bypassed and later cleared. 10,000.
	PendingWrites int
	// Confirmations is how many reads may wait for a barrier at once. Past that, a read loads. With None,
	// "no such row" is never confirmed. 10,000.
	Confirmations int
	// ConfirmWait is how long a barrier may take, up to a minute. Its reads then load. 1 s.
	ConfirmWait time.Duration
	// ConfirmInterval is the least time between two barriers of one cache. 1 ms.
	ConfirmInterval time.Duration
	// ReplicaWait is how long a lock or its renewal may take to reach the replicas that could be promoted.
	// With None it counts at once, and a failover can grant it twice. 1 s.
	ReplicaWait time.Duration
	// SentinelUsername and SentinelPassword are those of the failover client, if it has them. A lock asks
	// Sentinel about a late replica.
	SentinelUsername, SentinelPassword string
	// Observer is told of reads and loads.
	Observer Observer
	// Logger hears of outages, dropped writes, and failed refreshes and builds. slog.Default().
	Logger *slog.Logger
}

func (o Options) resolved() (Options, error) {
	o.OutageLoads = cmp.Or(o.OutageLoads, 16)
	o.BackgroundRefreshes = cmp.Or(o.BackgroundRefreshes, 8)
	o.WaitingConnections = cmp.Or(o.WaitingConnections, 32)
	o.PendingWrites = setting(o.PendingWrites, 10_000)
	o.Confirmations = setting(o.Confirmations, 10_000)
	o.ConfirmWait = cmp.Or(o.ConfirmWait, time.Second)
	o.ConfirmInterval = cmp.Or(o.ConfirmInterval, time.Millisecond)
	o.ReplicaWait = setting(o.ReplicaWait, time.Second)
	o.AbsentTTL = setting(o.AbsentTTL, time.Second)
	o.OutageServing = setting(o.OutageServing, 5*time.Minute)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o, cmp.Or(
		requireTime("Timeout", o.Timeout),
		require(o.LocalCache >= 0, "LocalCache cannot be negative"),
		requireTime("AbsentTTL", o.AbsentTTL),
		requireTime("OutageServing", o.OutageServing),
		require(o.OutageLoads > 0, "OutageLoads must be at least 1"),
		require(o.BackgroundRefreshes > 0, "BackgroundRefreshes must be at least 1"),
		require(o.WaitingConnections > 0, "WaitingConnections must be at least 1"),
		require(o.PendingWrites >= 0, "PendingWrites must be a count, or None"),
		require(o.Confirmations >= 0, "Confirmations must be a count, or None"),
		requireTime("ReplicaWait", o.ReplicaWait),
		requireSpan("ConfirmWait", o.ConfirmWait),
		requireSpan("ConfirmInterval", o.ConfirmInterval),
	)
}

// setting reads a field that may be None.
func setting[T int | time.Duration](value, usual T) T {
	if value == None {
		return 0
	}
	return cmp.Or(value, usual)
}

// CacheOptions are the settings of a [Cache] whose ids are K and whose values are V. Only Prefix is required.
type CacheOptions[K comparable, V any] struct {
	// Prefix starts every key, as "order:" does "order:1001".
	Prefix string
	// Version keeps releases apart that cannot read each other's values. Version 2 has the key "v2:order:1001".
	Version int
	// Shards spreads keys and their filter over a cluster. Every client and the CLI must use the same number.
	Shards int
	// Filter names the filter that turns unknown ids away.
	Filter string
	// FilterSource makes the client keep that filter built.
	FilterSource *FilterSource[K]

	// Codec turns values into bytes. JSON.
	Codec Codec[V]
	// FormatID spells an id. By default a string is itself, an integer is decimal, and any other type
	// must be a fmt.Stringer. Unequal ids must get unequal spellings.
	FormatID func(K) string

	// TTL is how long a value is fresh. This and the next five come from the server's policy unless set.
	TTL time.Duration
	// Jitter is the most that is added to TTL at random, or None. It needs a TTL.
	Jitter time.Duration
	// Stale is how much longer a value is served while it is refreshed, or None, or Forever.
	Stale time.Duration
	// Early is how long before the end of its freshness a value is refreshed, or None.
	Early time.Duration
	// NullTTL is how long "no such row" is kept; 5 min at most.
	NullTTL time.Duration
	// Lease is how long a loader that dies keeps others waiting; 1 h at most.
	Lease time.Duration

	// Settle is for loaders that read a lagging replica: what is loaded that soon after a write is not kept longer.
	Settle time.Duration
	// MaxStaleness is for a followed cache: no read returns anything that a commit had replaced this long before
	// it began. None is as consistent as the database, and zero sets no bound. With no follower, every read loads.
	MaxStaleness time.Duration
	// MaxWait is how long a read waits for another caller's load, or None. 5 s.
	MaxWait time.Duration
	// LoadTimeout is how long a load may hold up other callers. It does not cancel the loader. If it is not
	// set, that is 30 s in this process, and the policy's load_timeout in others.
	LoadTimeout time.Duration
	// Backoff is how long nobody loads a key after the database has failed its loader, or None; 5 min at most. 1 s.
	Backoff time.Duration
	// RefreshInline makes the caller who is asked to refresh a value do so itself, within its own call.
	RefreshInline bool
	// OwnErrors accepts the loader's errors that are no failure of the database. They start no back-off.
	// By default that is all but errors of I/O, time-outs, and errors of drivers and pools other than "not found".
	OwnErrors func(error) bool
	// Probe asks a database replica which of the ids exist, while most loads find nothing. It needs Settle.
	Probe func(ctx context.Context, ids []K) ([]K, error)
}

// times are as in CacheOptions.
type times struct{ ttl, jitter, stale, early, null, lease, settle, load time.Duration }

// loadLimit is how long a load may hold up others in this process.
func (t *times) loadLimit() time.Duration { return cmp.Or(t.load, 30*time.Second) }

// check refuses now what the server would refuse at every fill.
func (o *CacheOptions[K, V]) check() error {
	backoff := setting(o.Backoff, 0)
	var staleness error
	if o.MaxStaleness != 0 {
		staleness = checkStaleness(o.MaxStaleness, o.Probe != nil)
	}
	return cmp.Or(
		require(o.Prefix != "", "Prefix is required: without one, Clear would take every key"),
		require(o.Version >= 0 && o.Version < math.MaxInt32, "Version must be from 0 to 2,147,483,646"),
		require(o.Shards >= 0 && o.Shards <= mostShards, "Shards must be from 1 to 65,535"),
		requireTime("TTL", o.TTL),
		require(o.Jitter == 0 || o.TTL != 0, "Jitter needs a TTL"),
		requireTime("Jitter", setting(o.Jitter, 0)),
		require(o.Stale == Forever || requireTime("", setting(o.Stale, 0)) == nil, "Stale must be at most 100 years, or Forever"),
		requireTime("Early", setting(o.Early, 0)),
		require(o.NullTTL >= 0 && o.NullTTL <= longestMarker, "NullTTL must be 1 ms to 5 min"),
		require(o.Lease >= 0 && o.Lease <= longestLease, "Lease must be 1 ms to 1 h"),
		requireTime("Settle", o.Settle),
		requireTime("MaxWait", setting(o.MaxWait, 0)),
		requireTime("LoadTimeout", o.LoadTimeout),
		require(backoff >= 0 && backoff <= longestMarker, "Backoff must be at most 5 min"),
		require(o.Probe == nil || o.Settle > 0, "Probe needs Settle, longer than the replica's lag"),
		require(o.FilterSource == nil || o.Filter != "", "FilterSource needs a Filter"),
		o.FilterSource.check(),
		staleness,
	)
}
