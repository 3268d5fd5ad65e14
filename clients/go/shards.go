package redisguard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"example.com/redisguard/internal/link"
)

// shardState is what BFINFO says of one shard of a filter.
type shardState struct {
	name                  string
	isGating, isInherited bool
	isMarked              bool
	// isUnbuilt is for one that is missing, uncommitted or lapsed. One that is only suspended is not.
	isUnbuilt bool
	items     int64
	fillRatio float64
}

// isSuspect is for a shard that turns ids away, and may be an old copy.
func (s shardState) isSuspect() bool { return s.isInherited && s.isGating }

// A marked filter belongs to whatever marks it.
func anyMarked(shards []shardState) bool {
	return slices.ContainsFunc(shards, func(s shardState) bool { return s.isMarked })
}

func (t *table) sendToFilters(ctx context.Context, name string, filters []string, arguments ...any) []link.Reply {
	commands := make([]link.Command, len(filters))
	for i, filter := range filters {
		commands[i] = link.Command{name, filter}.And(arguments...)
	}
	return t.guard.link.Send(ctx, commands, nil)
}

func (t *table) inspectFilter(ctx context.Context) ([]shardState, error) {
	shards := make([]shardState, len(t.keys.Filters))
	for i, reply := range t.sendToFilters(ctx, "GUARD.BFINFO", t.keys.Filters) {
		isMissing := link.Code(reply.Err) == "ERR" && !errors.Is(reply.Err, ErrUnavailable)
		if reply.Err != nil && !isMissing {
			return nil, reply.Err
		}
		fields := reply.Fields()
		s := shardState{name: t.keys.Filters[i], isGating: fields["gating"] == int64(1), isInherited: fields["inherited"] == int64(1)}
		// A module without "state" has every filter rebuilt that does not gate.
		s.isUnbuilt = !s.isGating && fields["state"] != "suspended"
		markAge, hasAge := fields["mark_age"].(int64)
		s.isMarked = hasAge && markAge != -1
		s.items, _ = fields["items"].(int64)
		// A double, or in RESP2 a string. A missing shard has none.
		s.fillRatio, _ = strconv.ParseFloat(fmt.Sprint(fields["fill_ratio"]), 64)
		shards[i] = s
	}
	return shards, nil
}

func (t *table) suspend(ctx context.Context, filters []string) error {
	return worstOf(t.sendToFilters(ctx, "GUARD.BFSUSPEND", filters))
}

func (t *table) suspendForDroppedWrites(ctx context.Context) error {
	// A user who may not look at the filter still has to open it.
	if shards, err := t.inspectFilter(ctx); anyMarked(shards) || errors.Is(err, ErrUnavailable) {
		return err
	}
	if err := t.suspend(ctx, t.keys.Filters); err != nil {
		return err
	}
	t.guard.pending.suspensionsOf(t.keys.Filter).Add()
	return nil
}
