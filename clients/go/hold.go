package redisguard

import (
	"context"
	"fmt"
	"sync"
	"time"

	"example.com/redisguard/internal/link"
)

const (
	watchPeriod = 250 * time.Millisecond
	// By this poll a replica is late enough to ask Sentinel about it.
	latePoll = 8
)

// In milliseconds, between polls for the replicas. The last repeats.
var replicaPauses = []time.Duration{0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128}

// hold is how long a granted lock is sure to last, and the watch that keeps that up to date.
type hold struct {
	link       *link.Link
	key, token string
	length     time.Duration

	held context.Context
	end  context.CancelFunc

	mu    sync.Mutex
	until time.Time // once that has passed, it never changes
	lapse *time.Timer
}

// begin takes a grant that lasts until then on the primary, and that so many replicas do not yet have.
func (h *hold) begin(until time.Time, missingReplicas int64) (err error) {
	if missingReplicas > 0 && h.link.ReplicaWait > 0 {
		if until, err = h.replicated(0); err != nil {
			return err
		}
	}
	if h.until = until; h.timeLeft() <= 0 {
		return h.unavailable("it ended before it could be used")
	}
	h.held, h.end = context.WithCancel(h.link.Life)
	h.lapse = time.AfterFunc(h.timeLeft(), h.end)
	return nil
}

func (h *hold) timeLeft() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Until(h.until)
}

// isHeld does not wait for the timer, which is late in a process that was paused.
func (h *hold) isHeld() bool {
	if h.timeLeft() <= 0 {
		h.end()
	}
	return h.held.Err() == nil
}

func (h *hold) setEnd(end time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Now().Before(h.until) && h.held.Err() == nil {
		h.until = end
		h.lapse.Reset(time.Until(end))
	}
}

// watch renews the lock once a third of it is gone. Meanwhile it looks for a loss.
func (h *hold) watch(hasHolder func() bool) {
	for link.Sleep(h.held, min(watchPeriod, h.length/3, h.timeLeft()/2)) && h.isHeld() {
		if !hasHolder() {
			h.link.Log.Warn("redisguard: the holder of a lock is gone: it will lapse", "key", h.key)
			return
		}
		var renewal time.Duration
		if h.timeLeft() <= h.length/3*2 {
			renewal = h.length
		}
		// A failure is not final: the next try may be in time.
		if end, err := h.replicated(renewal); err == nil {
			h.setEnd(end)
		}
	}
	h.lapse.Stop()
}

// replicated returns the lock's end on every replica that could be promoted. That has passed if it is lost.
func (h *hold) replicated(renewal time.Duration) (time.Time, error) {
	deadline, trouble := time.Now().Add(h.link.ReplicaWait), ""
	for poll := 0; ; poll, renewal = poll+1, 0 {
		isLast := poll > 0 && !time.Now().Before(deadline)
		command := h.verification().Timed("RENEW", renewal)
		if h.link.HasSentinel() {
			view, err := "", error(nil)
			if poll >= latePoll || isLast {
				if view, err = h.link.SentinelView(); err != nil {
					trouble = ", and Sentinel cannot be asked: " + err.Error()
				}
			}
			command = command.And("SENTINEL", view)
		}
		asked := time.Now()
		reply, err := h.link.CallAsHolder(h.link.Life, command).Array(2)
		switch {
		case err != nil:
			return asked, err
		case reply[1] == int64(0) || h.link.ReplicaWait == 0:
			return asked.Add(millisecondsIn(reply[0])), nil
		case isLast:
			return asked, h.unavailable(fmt.Sprint(reply[1], " of the replicas that could be promoted lack it", trouble))
		}
		time.Sleep(min(replicaPauses[min(poll, len(replicaPauses)-1)]*time.Millisecond, time.Until(deadline)))
	}
}

func millisecondsIn(reply any) time.Duration {
	count, _ := reply.(int64)
	return time.Duration(min(count, longestTime.Milliseconds())) * time.Millisecond
}

func (h *hold) unavailable(why string) error {
	return fmt.Errorf("%w: the lock %q was given back: %s", ErrUnavailable, h.key, why)
}

func (h *hold) request() link.Command {
	return link.Command{"GUARD.LOCK", h.key, link.Milliseconds(h.length), "TOKEN", h.token, "DETAILS"}
}

func (h *hold) verification() link.Command { return link.Command{"GUARD.VERIFY", h.key, h.token} }

func (h *hold) unlock() link.Command { return link.Command{"GUARD.UNLOCK", h.key, h.token} }
