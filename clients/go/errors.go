package redisguard

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"example.com/redisguard/internal/link"
)

// Test for these with [errors.Is].
var (
	// ErrNotFound means that there is no such row. A loader returns it too, wrapped or not, to say so.
	ErrNotFound = errors.New("redisguard: no such row")
	// ErrRefused matches every [*RefusedError].
	ErrRefused = errors.New("redisguard: the read was refused")
	// ErrLoad wraps the error of a loader or of a filter's scan, which stays in the chain.
	ErrLoad = errors.New("redisguard: the loader failed")
	// ErrNotStorable comes with ErrLoad, and means that the codec would lose or change a part of the row.
	ErrNotStorable = errors.New("cannot be stored")
	// ErrUnavailable means that Redis is down, silent or refusing writes. The command may have run.
	ErrUnavailable = link.ErrUnavailable
	// ErrRejected means that Redis turned the command or the credentials down. A retry will not help.
	ErrRejected = link.ErrRejected
	// ErrModuleMissing means that the server has not loaded the guard module.
	ErrModuleMissing = link.ErrModuleMissing
	// ErrModuleTooOld means that the module is older than this client. Calls work again once it is upgraded.
	ErrModuleTooOld = link.ErrModuleTooOld
	// ErrConfig means a bad setting or argument.
	ErrConfig = link.ErrConfig
	// ErrClosed means that the Guard has been closed.
	ErrClosed = errors.New("redisguard: the guard is closed")
	// ErrLockTaken means that another holder still had the lock when the wait ran out.
	ErrLockTaken = errors.New("redisguard: the lock is taken")
	// ErrLockLost means that another holder may have overlapped with this one.
	ErrLockLost = errors.New("redisguard: the lock was lost before it was released")
	// ErrRebuildBusy means that another instance is rebuilding the filter. The ids were not read.
	ErrRebuildBusy = errors.New("redisguard: another instance is rebuilding the filter")
	// ErrRebuildEmpty means that nothing was committed, since an empty filter would turn every read away.
	ErrRebuildEmpty = errors.New("redisguard: the scan found no ids")
)

// errNoRow is ErrNotFound as a read returns it. A loader that passes it on from a nested read has
// not said that its own row is missing, so no marker is stored for it.
var errNoRow = fmt.Errorf("%w", ErrNotFound)

// RefusedError is a read that was turned away. The row may well exist: answer 503 or 429, never 404.
type RefusedError struct {
	// Status is Busy, Failed, Limited or Challenge.
	Status Status
	// RetryAfter is the time until a retry may pass. It is zero for Challenge, which no wait ends.
	RetryAfter time.Duration
}

func (e *RefusedError) Error() string {
	var reason string
	switch e.Status {
	case Challenge:
		return "redisguard: the defence wants this caller verified"
	case Failed:
		reason = "the last load failed, or the breaker is open"
	case Limited:
		reason = "a budget is spent"
	default:
		reason = "another caller was still loading when the wait ran out"
	}
	return fmt.Sprintf("redisguard: %s; retry in %v", reason, e.RetryAfter)
}

// Is makes it match [ErrRefused].
func (e *RefusedError) Is(target error) bool { return target == ErrRefused }

func require(condition bool, complaint string) error {
	if condition {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrConfig, complaint)
}

// requireTime accepts what the server does.
func requireTime(name string, d time.Duration) error {
	return require(d >= 0 && d <= longestTime, name+" must be from zero to 100 years")
}

func requireSpan(name string, d time.Duration) error {
	return cmp.Or(require(d > 0, name+" must be more than zero"), requireTime(name, d))
}

// worse puts an outage before any other failure, since that is what gets a write retried.
func worse(first, second error) error {
	if first == nil || errors.Is(second, ErrUnavailable) && !errors.Is(first, ErrUnavailable) {
		return second
	}
	return first
}

func worstOf(replies []link.Reply) (err error) {
	for _, reply := range replies {
		err = worse(err, reply.Err)
	}
	return err
}
