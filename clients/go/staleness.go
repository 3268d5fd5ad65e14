package redisguard

import (
	"cmp"
	"strconv"
	"time"
)

// consistent is the MAXSTALE that always needs a barrier.
const consistent = "0ms"

// MaxStaleness returns the same cache, for reads with another [CacheOptions.MaxStaleness]. Here both zero
// and None ask for a consistent read. If the cache cannot take it, those reads fail with [ErrConfig].
func (c *Cache[K, V]) MaxStaleness(most time.Duration) *Cache[K, V] {
	bounded := *c
	bounded.maxStaleness, bounded.misuse = spellStaleness(most), checkStaleness(most, c.probe != nil)
	return &bounded
}

// spellStaleness rounds down, since it is a promise.
func spellStaleness(most time.Duration) string {
	return strconv.FormatInt(most.Milliseconds(), 10) + "ms"
}

func checkStaleness(most time.Duration, hasProbe bool) error {
	return cmp.Or(
		requireTime("MaxStaleness", setting(most, 0)),
		require(!hasProbe, "MaxStaleness cannot hold beside a probe: a replica can lag"),
	)
}
