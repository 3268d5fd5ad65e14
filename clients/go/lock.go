package redisguard

import (
	"cmp"
	"context"
	"fmt"
	"time"
	"weak"

	"example.com/redisguard/internal/link"
)

// By lockTokenPrefix a server that has just restarted tells a lock from a value.
const lockTokenPrefix = "lock:"

// Lock is a held lock. It is renewed until it is released or garbage-collected, and is not reentrant.
type Lock struct {
	hold  *hold
	fence int64
}

// Lock takes a lock, or fails with [ErrLockTaken] if it is still taken after wait. It is renewed while
// it is held, so length is only how long it outlives a holder that dies. The context covers the
// waiting alone. One that does not reach the replicas in time is given back, with [ErrUnavailable].
func (g *Guard) Lock(ctx context.Context, key string, length, wait time.Duration) (*Lock, error) {
	if err := cmp.Or(requireSpan("length", length), g.checkCall(ctx)); err != nil {
		return nil, err
	}
	h := &hold{link: g.link, key: key, token: lockTokenPrefix + randomToken(), length: length}
	var fence int64
	done := make(chan error)
	// An UNLOCK sent at the moment of cancelling could arrive before the grant, so the request runs to its end.
	g.link.Go(func() {
		var err error
		fence, err = h.acquire(ctx, time.Now().Add(wait))
		select {
		case done <- err:
			if err == nil || err == ErrLockTaken {
				return
			}
		case <-ctx.Done():
		}
		if err == nil {
			h.end()
			h.lapse.Stop()
		}
		// A failed call may have been granted unseen.
		g.link.Call(context.WithoutCancel(ctx), h.unlock())
	})
	select {
	case err := <-done:
		if err != nil {
			return nil, err
		}
		lock := &Lock{h, fence}
		handle := weak.Make(lock)
		go h.watch(func() bool { return handle.Value() != nil })
		return lock, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (h *hold) acquire(caller context.Context, deadline time.Time) (fence int64, err error) {
	for {
		asked := time.Now()
		reply := h.link.Call(context.WithoutCancel(caller), h.request())
		switch {
		case reply.Value != nil || reply.Err != nil:
			return h.take(reply, asked)
		case caller.Err() != nil:
			return 0, caller.Err()
		case h.link.Life.Err() != nil:
			return 0, ErrClosed
		case !time.Now().Before(deadline):
			return 0, ErrLockTaken
		}
		asked = time.Now()
		if grant := h.wait(caller, deadline); grant != nil {
			return h.take(link.Reply{Value: grant}, asked)
		}
	}
}

func (h *hold) take(reply link.Reply, asked time.Time) (fence int64, err error) {
	grant, err := reply.Array(4)
	if err != nil {
		return 0, err
	}
	fence, _ = grant[1].(int64)
	missingReplicas, _ := grant[3].(int64)
	return fence, h.begin(asked.Add(millisecondsIn(grant[2])), missingReplicas)
}

func (h *hold) wait(caller context.Context, deadline time.Time) (grant any) {
	ctx, stop := context.WithCancel(context.WithoutCancel(caller))
	left := make(chan struct{})
	go func() {
		defer close(left)
		select {
		case <-ctx.Done():
		case <-caller.Done():
			// The same token ends the waiting call, once that has reached the server.
			for h.link.Call(context.WithoutCancel(ctx), h.request()).Err == nil && link.Sleep(ctx, link.Poll) {
			}
			stop()
		}
	}()
	reply, ok := h.link.Wait(ctx, h.key, deadline, func(wait time.Duration) link.Command {
		return h.request().And("WAIT", link.Milliseconds(wait))
	})
	if ok && reply == nil {
		link.Pause(caller, deadline)
	}
	stop()
	<-left
	return reply
}

// Fence is greater for each later holder. A store that refuses lower ones is safe from a paused holder.
func (l *Lock) Fence() int64 { return l.fence }

// Held is false for good, once the lock is released, is lost, or may be. It asks no server.
func (l *Lock) Held() bool { return l.hold.isHeld() }

// Done returns a channel that is closed when Held becomes false.
func (l *Lock) Done() <-chan struct{} { return l.hold.held.Done() }

// Verify asks the server, and fails with [ErrLockLost] unless the lock is still held.
func (l *Lock) Verify(ctx context.Context) error {
	if l.Held() {
		reply, err := l.hold.link.CallAsHolder(ctx, l.hold.verification()).Array(2)
		if err != nil {
			return err
		}
		if reply[0] == int64(0) {
			l.hold.setEnd(time.Now())
		}
	}
	return l.requireHeld(l.Held())
}

// Release frees the lock, even if ctx has ended. It fails with [ErrLockLost] if the lock was no longer held.
func (l *Lock) Release(ctx context.Context) error {
	// Not Held, which is false too once the Guard is closed.
	wasHeld := l.hold.timeLeft() > 0
	l.hold.end()
	reply := l.hold.link.CallAsHolder(context.WithoutCancel(ctx), l.hold.unlock())
	return cmp.Or(l.requireHeld(wasHeld && !reply.Is(0)), reply.Err)
}

func (l *Lock) requireHeld(isHeld bool) error {
	if isHeld {
		return nil
	}
	return fmt.Errorf("%w: %q", ErrLockLost, l.hold.key)
}
