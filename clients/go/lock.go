package redisguard

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"example.com/redisguard/internal/link"
)

// lockTokenPrefix lets the server tell a lock from a value when a cache is cleared.
const lockTokenPrefix = "lock:"

// Lock is a held lock. It is renewed until it is released, and is not reentrant.
type Lock struct {
	link       *link.Link
	key, token string
	length     time.Duration

	held context.Context
	end  context.CancelFunc
}

// Lock takes a lock, or fails with [ErrLockTaken] if it is still taken after wait. It is renewed while
// it is held, so length is only how long it outlives a holder that dies. The context covers the
// waiting alone.
func (g *Guard) Lock(ctx context.Context, key string, length, wait time.Duration) (*Lock, error) {
	if err := cmp.Or(requireSpan("length", length), g.checkCall(ctx)); err != nil {
		return nil, err
	}
	lock := &Lock{link: g.link, key: key, token: lockTokenPrefix + randomToken(), length: length}
	done := make(chan error)
	// An UNLOCK sent at the moment of cancelling could arrive before the grant, so the request runs to its end.
	g.link.Go(func() {
		grantedBy, err := lock.acquire(ctx, time.Now().Add(wait))
		if err == nil {
			lock.keepAlive(grantedBy)
		}
		select {
		case done <- err:
			if err == nil || err == ErrLockTaken {
				return
			}
		case <-ctx.Done():
		}
		if err == nil {
			lock.end()
		}
		// A failed call may have been granted unseen.
		g.link.Call(context.WithoutCancel(ctx), lock.unlock())
	})
	select {
	case err := <-done:
		if err != nil {
			return nil, err
		}
		return lock, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// acquire returns a time from which the lock lasts at least its length.
func (l *Lock) acquire(caller context.Context, deadline time.Time) (time.Time, error) {
	ctx := context.WithoutCancel(caller)
	for hasWaited := false; ; hasWaited = true {
		asked := time.Now()
		reply := l.link.Call(ctx, l.request())
		// A grant to an earlier call is of unknown age.
		if reply.Value != nil && hasWaited {
			if reply = l.link.Call(ctx, l.renewal()); reply.Is(0) {
				reply.Value = nil
			}
		}
		switch {
		case reply.Value != nil || reply.Err != nil:
			return asked, reply.Err
		case caller.Err() != nil:
			return asked, caller.Err()
		case l.link.Life.Err() != nil:
			return asked, ErrClosed
		case !time.Now().Before(deadline):
			return asked, ErrLockTaken
		}
		// The renewal also shows that the grant came from the present primary.
		if l.wait(caller, deadline) {
			asked = time.Now()
			if reply := l.link.Call(ctx, l.renewal()); !reply.Is(0) {
				return asked, reply.Err
			}
		}
	}
}

func (l *Lock) wait(caller context.Context, deadline time.Time) (isGranted bool) {
	ctx, stop := context.WithCancel(context.WithoutCancel(caller))
	left := make(chan struct{})
	go func() {
		defer close(left)
		select {
		case <-ctx.Done():
		case <-caller.Done():
			// The same token ends the waiting call, once that has reached the server.
			for l.link.Call(context.WithoutCancel(ctx), l.request()).Err == nil && link.Sleep(ctx, link.Poll) {
			}
			stop()
		}
	}()
	reply, ok := l.link.Wait(ctx, l.key, deadline, func(wait time.Duration) link.Command {
		return l.request().And("WAIT", link.Milliseconds(wait))
	})
	if ok && reply == nil {
		link.Pause(caller, deadline)
	}
	stop()
	<-left
	return reply != nil
}

func (l *Lock) keepAlive(since time.Time) {
	l.held, l.end = context.WithCancel(l.link.Life)
	lapse := time.AfterFunc(time.Until(since.Add(l.length)), l.end)
	go func() {
		defer lapse.Stop()
		for link.Sleep(l.held, max(l.length/3, time.Millisecond)) {
			asked := time.Now()
			// A renewal that fails is not final: the next may arrive in time.
			switch reply := l.link.Call(l.held, l.renewal()); {
			case reply.Is(0):
				l.end()
			case reply.Is(1):
				lapse.Reset(time.Until(asked.Add(l.length)))
			}
		}
	}()
}

// Held is false once the lock is released, a renewal was refused, or none has succeeded for its whole length.
func (l *Lock) Held() bool { return l.held.Err() == nil }

// Done returns a channel that is closed when Held becomes false.
func (l *Lock) Done() <-chan struct{} { return l.held.Done() }

// Release frees the lock, even if ctx has ended. It fails with [ErrLockLost] if the lock was no longer held.
func (l *Lock) Release(ctx context.Context) error {
	l.end()
	reply := l.link.Call(context.WithoutCancel(ctx), l.unlock())
	if reply.Is(0) {
		return fmt.Errorf("%w: %q", ErrLockLost, l.key)
	}
	return reply.Err
}

func (l *Lock) request() link.Command {
	return link.Command{"GUARD.LOCK", l.key, link.Milliseconds(l.length), "TOKEN", l.token}
}

func (l *Lock) renewal() link.Command {
	return link.Command{"GUARD.RENEW", l.key, l.token, link.Milliseconds(l.length)}
}

func (l *Lock) unlock() link.Command { return link.Command{"GUARD.UNLOCK", l.key, l.token} }
