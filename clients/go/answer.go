package redisguard

import (
	"math"
	"time"

	"example.com/redisguard/internal/link"
)

type verdict int

const (
	ready       verdict = iota // nothing to wait for; a token beside it asks for a refresh
	miss                       // a lease was granted
	busy                       // another process is loading
	unchecked                  // nothing is cached, and the server wants the filter's answer
	unguarded                  // nothing may be served and no lease can be had: load under the outage cap
	unconfirmed                // to be read again after a barrier
)

// answer is the server's reply to a read.
type answer struct {
	verdict  verdict
	outcome  outcome
	token    string
	lease    time.Duration // the length of the token's lease
	time     time.Duration // for Absent, the age of the filter's mark
	isTagged bool
	barrier  string // the key to await

	namesBarrier bool
	// isOutage is set if it is unguarded because Redis is down or refuses writes.
	isOutage bool
}

var statusesWithoutValue = map[string]Status{
	"NULL": Null, "ABSENT": Absent, "INVALID": Invalid, "FAILED": Failed, "LIMITED": Limited, "CHALLENGE": Challenge,
}

// parseAnswer reads a bare value, or [status, value, token, ms, tags, lease, barrier], which may lack the last three.
func parseAnswer(reply any) (answer, error) {
	if value, ok := reply.(string); ok {
		return answer{outcome: outcome{status: Hit, stored: value}}, nil
	}
	items, err := link.Reply{Value: reply}.Array(4)
	if err != nil {
		return answer{}, err
	}
	status, _ := items[0].(string)
	a := answer{time: timeOf(items[3]), lease: timeOf(items[3])}
	a.token, _ = items[2].(string)
	if len(items) > 4 {
		tags, _ := items[4].(int64)
		a.isTagged = tags > 0
	}
	if len(items) > 5 {
		a.lease = timeOf(items[5])
	}
	if len(items) > 6 {
		a.barrier, a.namesBarrier = items[6].(string)
	}
	// For a newer server's statuses too: a value is ours to serve, and a token obliges us to load.
	switch value, hasValue := items[1].(string); {
	case hasValue && status == "HIT":
		a.outcome = outcome{status: Hit, stored: value}
	case hasValue:
		a.outcome = outcome{status: Stale, stored: value}
	case statusesWithoutValue[status] != 0:
		a.outcome = outcome{status: statusesWithoutValue[status], retryAfter: a.time}
	case a.token != "":
		a.verdict = miss
	case status == "UNCHECKED":
		a.verdict = unchecked
	case status == "UNCONFIRMED":
		a.verdict = unconfirmed
	case status == "BYPASS":
		a.verdict = unguarded
	default:
		a.verdict = busy
	}
	return a, nil
}

// timeOf reads milliseconds, where -1 is endless.
func timeOf(reply any) time.Duration {
	ms, _ := reply.(int64)
	if ms < 0 || ms > math.MaxInt64/int64(time.Millisecond) {
		return Forever
	}
	return time.Duration(ms) * time.Millisecond
}

// parseGate reads the reply to BFCHECK with AGE. Like the server's own gate, it fails open.
func parseGate(reply link.Reply) (word string, markAge time.Duration) {
	if items, err := reply.Array(2); err == nil {
		if word, ok := items[0].(string); ok {
			return word, timeOf(items[1])
		}
	}
	return "OPEN", 0
}
