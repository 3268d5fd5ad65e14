package redisguard

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"example.com/redisguard/internal/link"
)

// step is the next command of a question. Most need only their first.
type step int

const (
	answered     step = iota
	getPlain          // with no filter
	getFiltered       // with FILTER
	getUnchecked      // the filter is in another slot: first see what is cached,
	checkGate         // then ask the filter,
	getGated          // and carry its word to the key's node
	getUngated        // the module lacks GATE, so the filter is asked afterwards
	getReadOnly       // the server refuses writes; likewise
	checkAfter
)

// question asks the server for one key, with the fallbacks for a filter in another slot, a server that
// refuses writes, and an older module.
type question struct {
	step     step
	filter   string // "" to read without one
	caller   string
	gate     string
	markAge  time.Duration
	lacksAge bool // the filter's node does not know AGE
	// isDirect is whether the last read named the filter, so that a wait may too.
	isDirect bool
}

// feature is an option that an older module lacks. It is tried again each minute, as that may be upgraded.
type feature struct{ missingUntil atomic.Pointer[time.Time] }

func (f *feature) isUsable() bool {
	until := f.missingUntil.Load()
	return until == nil || time.Now().After(*until)
}

func (f *feature) noteMissing() { f.missingUntil.Store(new(time.Now().Add(time.Minute))) }

// pose starts an item's question afresh.
func (v view) pose(it *item, usesFilter bool) {
	it.question = question{}
	if !it.isPastFilter {
		it.caller = v.caller
		if usesFilter {
			it.filter = v.keys.FilterFor(it.id)
		}
	}
	it.step = v.firstStep(it)
}

// ask gives each item an answer, in as many pipelines as the slowest needs. It never blocks on the server.
func (v view) ask(ctx context.Context, items []*item) (err error) {
	for len(items) > 0 && err == nil {
		commands := make([]link.Command, len(items))
		for i, it := range items {
			commands[i] = v.nextCommand(it)
		}
		var open []*item
		// Every reply is read, even after an error, since any may hold a lease to give back.
		for i, reply := range v.guard.link.Send(ctx, commands, giveBackUnseen) {
			err = worse(err, v.advance(items[i], reply))
			if items[i].step != answered {
				open = append(open, items[i])
			}
		}
		items = open
	}
	return err
}

// giveBackUnseen takes a reply that came after its caller had gone.
func giveBackUnseen(way *link.Link, command link.Command, reply link.Reply) {
	if a, err := parseAnswer(reply.Value); err == nil && a.token != "" {
		way.SendAndForget(link.Command{"GUARD.UNLOCK", command[1], a.token})
	}
}

func (v view) firstStep(it *item) step {
	switch {
	case it.filter == "":
		return getPlain
	case v.keys.SharesSlot || v.guard.link.CanShareCommand(it.key, it.filter):
		return getFiltered
	}
	return v.stepApartFromFilter()
}

func (v view) stepApartFromFilter() step {
	if v.guard.gate.isUsable() {
		return getUnchecked
	}
	return getUngated
}

func (v view) nextCommand(it *item) link.Command {
	switch it.step {
	case checkGate, checkAfter:
		if it.lacksAge {
			return link.Command{"GUARD.BFCHECK", it.filter, it.id}
		}
		return link.Command{"GUARD.BFCHECK", it.filter, it.id, "AGE"}
	case getReadOnly:
		return link.Command{"GUARD.GET_RO", it.key}
	}
	it.isDirect = it.step == getFiltered
	get := startGet(it)
	switch it.step {
	case getUnchecked:
		get = get.And("GATE", "UNCHECKED")
	case getGated:
		get = get.And("GATE", it.gate)
	}
	if v.guard.brief.isUsable() {
		get = get.And("BRIEF")
	}
	return v.endGet(get, it)
}

func startGet(it *item) link.Command {
	// In lower case, which spares the driver a conversion.
	get := make(link.Command, 0, 6).And("guard.get", it.key)
	if it.isDirect {
		get = get.And("FILTER", it.filter, it.id)
	}
	return get
}

// endGet puts CALLER last: Redis takes the word after a caller named "filter" for a key.
func (v view) endGet(get link.Command, it *item) link.Command {
	get = get.Timed("LEASE", v.times.lease)
	if v.isFresh {
		get = get.And("FRESH")
	}
	if it.caller != "" {
		get = get.And("CALLER", it.caller)
	}
	return get
}

func (v view) advance(it *item, reply link.Reply) (err error) {
	switch {
	case it.step == checkGate || it.step == checkAfter:
		v.takeGate(it, reply)
		return nil
	case reply.Err != nil:
		return v.fallBack(it, reply.Err)
	}
	asked := it.step
	it.step = answered
	if it.answer, err = parseAnswer(reply.Value); err != nil {
		return err
	}
	a := &it.answer
	// No holder can fill a server that refuses writes.
	if asked == getReadOnly && (a.verdict == busy || a.outcome.status == Stale && v.isFresh) {
		*a = answer{verdict: unguarded}
	}
	switch {
	case a.verdict == unchecked && asked == getUnchecked:
		it.step = checkGate
	case a.verdict == unchecked:
		a.verdict = busy
	case asked == getGated && a.outcome.status == Absent:
		a.time = it.markAge
	case (asked == getUngated || asked == getReadOnly) && (a.verdict == miss || a.verdict == unguarded) && it.filter != "":
		it.step = checkAfter
	}
	return nil
}

func (v view) takeGate(it *item, reply link.Reply) {
	if link.Code(reply.Err) == "ERR" && !it.lacksAge {
		it.lacksAge = true
		return
	}
	it.gate, it.markAge = parseGate(reply)
	if it.step == checkGate {
		it.step = getGated
		return
	}
	it.step = answered
	// A server that refuses writes takes no marks, so there an aged ABSENT could never be confirmed.
	isUnconfirmable := it.answer.verdict == unguarded && it.markAge > 0 && v.guard.confirms()
	if it.gate == "ABSENT" && !isUnconfirmable {
		v.giveBack([]*item{it})
		it.answer = answer{outcome: outcome{status: Absent}, time: it.markAge}
	}
}

func (v view) fallBack(it *item, err error) error {
	switch {
	case link.IsUnknownOption(err, "BRIEF"):
		v.guard.brief.noteMissing()
	case link.IsUnknownOption(err, "GATE"):
		v.guard.gate.noteMissing()
		it.step = getUngated
	case it.step == getFiltered && link.Code(err) == "TRYAGAIN": // Their slot is moving.
		it.step = v.stepApartFromFilter()
	case it.step != getReadOnly && link.IsWriteRefusal(err):
		it.step = getReadOnly
	case errors.Is(err, ErrUnavailable):
		it.step, it.answer = answered, answer{verdict: unguarded}
	default:
		return err
	}
	return nil
}

// awaitFill blocks on the server. An answer of busy means "ask again".
func (v view) awaitFill(ctx context.Context, it *item, deadline time.Time) (err error) {
	it.answer = answer{verdict: busy}
	reply, ok := v.guard.link.Wait(ctx, it.key, deadline, func(wait time.Duration) link.Command {
		return v.endGet(startGet(it).And("WAIT", link.Milliseconds(wait)), it)
	})
	if !ok {
		return nil
	}
	if it.answer, err = parseAnswer(reply); it.answer.verdict == busy {
		link.Pause(ctx, deadline)
	}
	return err
}
