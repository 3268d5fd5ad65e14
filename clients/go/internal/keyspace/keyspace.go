// Package keyspace spells the names of keys and filters, which every client and the CLI agree on.
package keyspace

import (
	"fmt"
	"strconv"
	"strings"
)

// Space holds the names of one cache.
type Space struct {
	Prefix     string   // with the version in front
	Neighbours []string // the prefixes of the versions before and after
	HasVersion bool
	Filter     string
	Filters    []string // in shard order
	// SharesSlot is set if every key is sure to be in the slot of its filter.
	SharesSlot bool
	shards     int
}

// New takes zero for no version and no shards, and "" for no filter.
func New(prefix string, version int, filter string, shards int) Space {
	versioned := func(n int) string {
		if n == 0 {
			return prefix
		}
		return "v" + strconv.Itoa(n) + ":" + prefix
	}
	space := Space{Prefix: versioned(version), Filter: filter, shards: shards}
	space.SharesSlot = shards > 0 && !strings.Contains(prefix+filter, "{")
	space.Neighbours, space.HasVersion = []string{versioned(version + 1)}, version > 0
	if space.HasVersion {
		space.Neighbours = append(space.Neighbours, versioned(version-1))
	}
	if filter != "" {
		if shards == 0 {
			space.Filters = []string{filter}
		}
		for shard := range shards {
			space.Filters = append(space.Filters, fmt.Sprintf("%s:%d:{%d}", filter, shards, shard))
		}
	}
	return space
}

// Shard is CRC16-XMODEM of the id, modulo the number of shards.
func (s *Space) Shard(id string) int {
	if s.shards == 0 {
		return 0
	}
	return int(crc16(id)) % s.shards
}

// Key returns the key of a row.
func (s *Space) Key(id string) string { return s.KeyUnder(s.Prefix, id) }

// KeyUnder returns the key of a row in the version with that prefix.
func (s *Space) KeyUnder(prefix, id string) string {
	if s.shards == 0 {
		return prefix + id
	}
	return prefix + "{" + strconv.Itoa(s.Shard(id)) + "}:" + id
}

// Prefixes returns its own and its neighbours'.
func (s *Space) Prefixes() []string { return append([]string{s.Prefix}, s.Neighbours...) }

// FilterFor returns the filter that holds an id, or "".
func (s *Space) FilterFor(id string) string {
	if s.Filter == "" {
		return ""
	}
	return s.Filters[s.Shard(id)]
}

// Slot returns a key's slot in a cluster. The driver keeps its own function private.
func Slot(key string) int {
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if tag, _, ok := strings.Cut(rest, "}"); ok && tag != "" {
			key = tag
		}
	}
	return int(crc16(key)) % 16384
}

func crc16(text string) (crc uint16) {
	for i := range len(text) {
		x := crc>>8 ^ uint16(text[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return crc
}
