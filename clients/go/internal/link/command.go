package link

import (
	"fmt"
	"strconv"
	"time"
)

// Command is a name and its arguments. The first is the key that a cluster routes by.
type Command []any

// And adds arguments.
func (c Command) And(arguments ...any) Command { return append(c, arguments...) }

// Option adds an option with a value, unless that is empty.
func (c Command) Option(keyword, value string) Command {
	if value == "" {
		return c
	}
	return append(c, keyword, value)
}

// Timed adds an option with a duration, unless that is zero.
func (c Command) Timed(keyword string, d time.Duration) Command {
	if d == 0 {
		return c
	}
	return append(c, keyword, Milliseconds(d))
}

// String gives the name and the key, for an error message.
func (c Command) String() string {
	if len(c) == 1 {
		return fmt.Sprint(c[0])
	}
	return fmt.Sprintf("%v %q", c[0], fmt.Sprint(c[1]))
}

// isRepeatable reports whether sending it twice does no more than sending it once.
func (c Command) isRepeatable() bool { return c[0] != "GUARD.THROTTLE" }

// mayBeOwnDoing reports whether a repeat's reply may only show that the first attempt worked.
func (c Command) mayBeOwnDoing(repeat Reply) bool {
	return c[0] == "GUARD.UNLOCK" && repeat.Is(0) || c[0] == "GUARD.BFCOMMIT" && Code(repeat.Err) == "ERR"
}

// Milliseconds rounds up, so that a short time does not become none. A negative one is zero.
func Milliseconds(d time.Duration) string {
	return strconv.FormatInt(int64((max(d, 0)+time.Millisecond-1)/time.Millisecond), 10) + "ms"
}

// Reply is a value, or an error of one of this package's kinds, or the error of the caller's context.
type Reply struct {
	Value any
	Err   error
}

// Is reports whether the reply is that integer.
func (r Reply) Is(n int64) bool { return r.Value == any(n) }

// Array fails unless the reply is one of at least that length.
func (r Reply) Array(length int) ([]any, error) {
	items, _ := r.Value.([]any)
	if r.Err == nil && len(items) < length {
		return nil, fmt.Errorf("%w: a reply is not an array of %d", ErrRejected, length)
	}
	return items, r.Err
}
