package redisguard

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/redisguard/internal/link"
)

const (
	keysAScan = 1000
	// Past the end of the longest lock token.
	lastByteRead = 63
)

var (
	globEscaper = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `\`, `\\`)
	hexOrUUID   = regexp.MustCompile(`^([[:xdigit:]]{32}|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12})$`)
)

// Clear removes every value and marker of this cache. It scans all the server's keys. If ctx ends
// first, it returns that error and finishes in the background.
func (c *Cache[K, V]) Clear(ctx context.Context) error {
	if err := c.guard.checkOpen(); err != nil {
		return err
	}
	done := make(chan error, 1)
	c.guard.link.Go(func() {
		err := c.guard.conclude(write{kind: clearWrite, table: c.table}, c.clear(context.WithoutCancel(ctx)))
		if err == nil {
			c.clearAgainWhenSettled()
		}
		done <- err
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A key that was not there to clear may be filled from a lagging replica during the window.
func (t *table) clearAgainWhenSettled() {
	if t.times.settle == 0 {
		return
	}
	t.guard.link.Go(func() {
		life := t.guard.link.Life
		err := ErrClosed
		if link.Sleep(life, t.times.settle) {
			err = t.guard.conclude(write{kind: clearWrite, table: t}, t.clear(life))
		}
		if err != nil {
			t.guard.log.Warn("redisguard: a cache was not cleared at the end of its settle window", "cache", t.keys.Prefix, "error", err)
		}
	})
}

func (t *table) clear(ctx context.Context) error {
	servers, err := t.guard.link.Primaries(ctx)
	if err != nil {
		return err
	}
	// While one primary is down, each retry would otherwise empty the others again.
	if err := t.guard.link.CallAll(ctx, link.Command{"PING"}); err != nil {
		return err
	}
	for _, prefix := range t.keys.Prefixes() {
		for _, server := range servers {
			if err := t.sweep(ctx, server, prefix); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *table) sweep(ctx context.Context, server link.Server, prefix string) error {
	var known []string
	for _, other := range t.guard.allTables() {
		known = append(known, other.keys.Prefixes()...)
	}
	for cursor := any("0"); ; {
		reply := server(ctx, link.Command{"SCAN", cursor, "MATCH", globEscaper.Replace(prefix) + "*", "COUNT", keysAScan})
		if reply.Err != nil {
			return reply.Err
		}
		page, _ := reply.Value.([]any)
		if len(page) != 2 {
			return fmt.Errorf("%w: SCAN's reply is not a cursor and keys", ErrRejected)
		}
		found, _ := page[1].([]any)
		var keys []string
		for _, it := range found {
			key, _ := it.(string)
			isOwner := func(other string) bool { return len(other) > len(prefix) && strings.HasPrefix(key, other) }
			if !slices.ContainsFunc(known, isOwner) {
				keys = append(keys, key)
			}
		}
		if err := t.removeCached(ctx, keys); err != nil || page[0] == "0" {
			return err
		}
		cursor = page[0]
	}
}

// removeCached spares locks and keys of other types.
func (t *table) removeCached(ctx context.Context, keys []string) error {
	each := func(name string, keys []string, arguments ...any) []link.Reply {
		commands := make([]link.Command, len(keys))
		for i, key := range keys {
			commands[i] = link.Command{name, key}.And(arguments...)
		}
		return t.guard.link.Send(ctx, commands, nil)
	}
	var cached, plain []string
	for i, reply := range each("TYPE", keys) {
		switch {
		case reply.Err != nil:
			return reply.Err
		case reply.Value == "guard-ent":
			cached = append(cached, keys[i])
		case reply.Value == "string":
			plain = append(plain, keys[i])
		}
	}
	for i, reply := range each("GETRANGE", plain, 0, lastByteRead) {
		// WRONGTYPE: it has just become an entry.
		if reply.Err != nil && link.Code(reply.Err) != "WRONGTYPE" {
			return reply.Err
		}
		if start, _ := reply.Value.(string); !isLock(plain[i], start) {
			cached = append(cached, plain[i])
		}
	}
	return worstOf(each("GUARD.INVALIDATE", cached))
}

// Older clients' tokens have no prefix. Such a string may as well be a value, so the key decides.
func isLock(key, value string) bool {
	token, hasPrefix := strings.CutPrefix(value, lockTokenPrefix)
	return hexOrUUID.MatchString(token) && (hasPrefix || slices.Contains(strings.Split(key, ":"), "lock"))
}
