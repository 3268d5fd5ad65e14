package redisguard

import (
	"strconv"
	"time"
)

// Status is how a read ended.
type Status int

// The last four say nothing of whether the row exists.
const (
	Hit       Status = iota + 1 // a fresh cached value
	Stale                       // a value past its freshness
	Loaded                      // a loader in this process has just read it
	Null                        // the database has no such row
	Absent                      // the filter knows no such id
	Invalid                     // the id breaks its policy's pattern
	Busy                        // another caller was still loading after MaxWait
	Failed                      // the last load failed, or the breaker is open
	Limited                     // a budget is spent: the server's, or this client's in an outage
	Challenge                   // the defence wants this caller verified
)

var statusNames = [...]string{
	Hit: "HIT", Stale: "STALE", Loaded: "LOADED", Null: "NULL", Absent: "ABSENT", Invalid: "INVALID",
	Busy: "BUSY", Failed: "FAILED", Limited: "LIMITED", Challenge: "CHALLENGE",
}

func (s Status) String() string {
	if s < Hit || s > Challenge {
		return "Status(" + strconv.Itoa(int(s)) + ")"
	}
	return statusNames[s]
}

func (s Status) hasValue() bool { return s >= Hit && s <= Loaded }

func (s Status) saysNoRow() bool { return s == Null || s == Absent }

// Result is the outcome of reading one id.
type Result[V any] struct {
	Status Status
	// Value is set if Err is nil.
	Value V
	// Err is nil, matches [ErrNotFound], or is a [*RefusedError].
	Err error
}

// For a refusal that came with no time of its own.
const usualRetry = time.Second

// outcome is a Result of any type.
type outcome struct {
	status     Status
	retryAfter time.Duration
	stored     string // what callers share, so that none sees another's changes to a value
	value      any    // decoded for one caller
}

func resultOf[V any](o outcome) Result[V] {
	result := Result[V]{Status: o.status}
	switch o.status {
	case Hit, Stale, Loaded:
		result.Value = *o.value.(*V)
	case Null, Absent, Invalid:
		result.Err = errNoRow
	case Challenge:
		result.Err = &RefusedError{Status: Challenge}
	default:
		if o.retryAfter <= 0 {
			o.retryAfter = usualRetry
		}
		result.Err = &RefusedError{o.status, o.retryAfter}
	}
	return result
}
