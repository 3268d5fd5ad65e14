package redisguard

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.com/redisguard/internal/link"
)

// step is a command of a question. Most need only their first.
type step int

const (
	getPlain     step = iota // with no filter
	getFiltered              // with FILTER
	getUnchecked             // the filter is in another slot: first see what is cached,
	checkGate                // then ask the filter,
	getGated                 // and carry its word to the key's node
)

// question asks the server for one key, also with a filter in another slot, or when it refuses writes.
type question struct {
	step       step // the next, or once it is answered the last
	isAnswered bool
	isReadOnly bool
	filter     string
	caller     string
	gate       string
	markAge    time.Duration
	place      link.Place // of the last reply, if it is tracked
}

// pose starts an item's question afresh.
func (v view) pose(it *item) {
	it.question, it.answer = question{}, answer{}
	it.filter = v.keys.FilterFor(it.id)
	// A repeated read's caller has been checked and counted once.
	if it.after == "" || v.maxStaleness != "" {
		it.caller = v.caller
	}
	switch {
	case it.filter == "":
	case v.keys.SharesSlot || v.guard.link.CanShareCommand(it.key, it.filter):
		it.step = getFiltered
	default:
		it.step = getUnchecked
	}
}

// ask gives each item an answer, in as many pipelines as the slowest needs. It never blocks on the server.
func (v view) ask(ctx context.Context, items []*item) (err error) {
	for open := slices.Clone(items); err == nil; {
		if open = slices.DeleteFunc(open, func(it *item) bool { return it.isAnswered }); len(open) == 0 {
			break
		}
		commands := make([]link.Command, len(open))
		for i, it := range open {
			commands[i] = v.nextCommand(it, 0)
		}
		// Every reply is read, even after an error, since any may hold a lease to give back.
		for i, reply := range v.send(ctx, commands, open) {
			err = worse(err, v.advance(open[i], reply))
		}
	}
	return err
}

func (v view) send(ctx context.Context, commands []link.Command, items []*item) []link.Reply {
	if !v.usesLocal() {
		return v.guard.link.Send(ctx, commands, giveBackUnseen)
	}
	replies, places := v.guard.link.SendTracked(ctx, commands, giveBackUnseen)
	for i, it := range items {
		it.place = places[i]
	}
	return replies
}

// giveBackUnseen takes a reply that came after its caller had gone.
func giveBackUnseen(way *link.Link, command link.Command, reply link.Reply) {
	if a, err := parseAnswer(reply.Value); err == nil && a.token != "" {
		way.SendAndForget(link.Command{"GUARD.UNLOCK", command[1], a.token})
	}
}

func (v view) nextCommand(it *item, wait time.Duration) link.Command {
	// In lower case, which spares the driver a conversion.
	get := make(link.Command, 0, 6).And("guard.get", it.key)
	// The local cache needs a hit's time left.
	if !v.usesLocal() {
		get = get.And("BRIEF")
	}
	switch it.step {
	case checkGate:
		return link.Command{"GUARD.BFCHECK", it.filter, it.id, "AGE"}.Option("AFTER", it.after)
	case getFiltered:
		get = get.And("FILTER", it.filter, it.id)
	case getUnchecked:
		get = get.And("GATE", "UNCHECKED")
	case getGated:
		get = get.And("GATE", it.gate)
	}
	if v.isFresh {
		get = get.And("FRESH")
	}
	if it.isReadOnly {
		get[0] = "GUARD.GET_RO"
		return get
	}
	get = get.Timed("WAIT", wait).Timed("LEASE", v.times.lease)
	get = get.Option("AFTER", it.after).Option("MAXSTALE", v.maxStaleness)
	// Last: Redis takes the word after a caller named "filter" for a key.
	return get.Option("CALLER", it.caller)
}

// advance takes the reply to the item's step.
func (v view) advance(it *item, reply link.Reply) error {
	switch {
	case it.step == checkGate:
		it.gate, it.markAge = parseGate(reply)
		it.step = getGated
	case reply.Err == nil:
		return v.takeAnswer(it, reply.Value)
	case it.step == getFiltered && link.Code(reply.Err) == "TRYAGAIN": // Their slot is moving.
		it.step = getUnchecked
	// Nothing is known to be current on a server that takes no writes.
	case !it.isReadOnly && v.maxStaleness == "" && link.IsWriteRefusal(reply.Err):
		it.isReadOnly = true
	case errors.Is(reply.Err, ErrUnavailable):
		it.isAnswered, it.answer = true, answer{verdict: unguarded, isOutage: true}
	default:
		return reply.Err
	}
	return nil
}

func (v view) takeAnswer(it *item, reply any) (err error) {
	it.answer, err = parseAnswer(reply)
	a := &it.answer
	if a.verdict == unchecked && it.step == getUnchecked {
		it.step = checkGate
		return nil
	}
	it.isAnswered = true
	if a.verdict == unchecked {
		a.verdict = busy
	} else if err == nil {
		v.doubt(it)
	}
	// A server that refuses writes takes no fill and no mark, so there is none to wait for.
	if it.isReadOnly && (a.verdict == busy || a.verdict == unconfirmed) {
		*a = answer{verdict: unguarded, isOutage: true}
	}
	return err
}

// awaitFill repeats the last command, gate and all, and blocks on the server. An answer of busy means "ask again".
func (v view) awaitFill(ctx context.Context, it *item, deadline time.Time) (err error) {
	it.answer = answer{verdict: busy}
	reply, ok := v.guard.link.Wait(ctx, it.key, deadline, func(wait time.Duration) link.Command {
		return v.nextCommand(it, max(wait, 0))
	})
	if !ok {
		return nil
	}
	if it.answer, err = parseAnswer(reply); err != nil {
		return err
	}
	if v.doubt(it); it.answer.verdict == busy {
		link.Pause(ctx, deadline)
	}
	return nil
}
