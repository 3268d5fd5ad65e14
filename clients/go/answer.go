package redisguard

import (
	"fmt"
	"math"
	"time"

	"example.com/redisguard/internal/link"
)

type verdict int

const (
	ready     verdict = iota // nothing to wait for; a token beside it asks for a refresh
	miss                     // a lease was granted
	busy                     // another process is loading
	unchecked                // nothing is cached, and the server wants the filter's answer
	unguarded                // nothing may be served and no lease can be had: load under the outage cap
)

// answer is the server's reply to a read.
type answer struct {
	verdict  verdict
	outcome  outcome
	token    string
	time     time.Duration // the lease's length, or for Absent the age of the filter's mark
	isTagged bool
}

var statusesWithoutValue = map[string]Status{
	"NULL": Null, "ABSENT": Absent, "INVALID": Invalid, "FAILED": Failed, "LIMITED": Limited, "CHALLENGE": Challenge,
}

// parseAnswer reads a bare value, or [status, value, token, ms] and the number of tags if there are any.
func parseAnswer(reply any) (answer, error) {
	if value, ok := reply.(string); ok {
		return answer{outcome: outcome{status: Hit, stored: value}}, nil
	}
	items, _ := reply.([]any)
	if len(items) < 4 {
		return answer{}, fmt.Errorf("%w: a read's reply is neither a value nor an array of four", ErrRejected)
	}
	status, _ := items[0].(string)
	a := answer{time: timeOf(items[3])}
	a.token, _ = items[2].(string)
	if len(items) > 4 {
		tags, _ := items[4].(int64)
		a.isTagged = tags > 0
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

// parseGate reads BFCHECK's reply, with AGE or plain. Like the server's own gate, it fails open.
func parseGate(reply link.Reply) (word string, markAge time.Duration) {
	if items, _ := reply.Value.([]any); len(items) >= 2 {
		if word, ok := items[0].(string); ok {
			return word, timeOf(items[1])
		}
	}
	switch {
	case reply.Is(0):
		return "ABSENT", 0
	case reply.Is(1):
		return "MAYBE", 0
	}
	return "OPEN", 0
}
