package link

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Poll is how often a waiter without a connection of its own asks again.
const Poll = 50 * time.Millisecond

// LongestServerWait is the most that the server lets a command block.
const LongestServerWait = time.Minute

// waiter is one private connection. The driver can end a blocked read only by closing a whole client.
type waiter struct {
	client *redis.Client
	node   *redis.Client // whose settings it has
	epoch  uint64
}

func newWaiter(node *redis.Client, epoch uint64) waiter {
	return waiter{redis.NewClient(privateOptions(node.Options(), 1)), node, epoch}
}

func (w waiter) close() { _ = w.client.Close() } // It fails only if it is closed already.

// Wait runs a command, made for a time to wait, on a connection of its own. It returns false, after a
// pause, if there is none to be had or the command fails: the caller then asks again on the usual one.
func (l *Link) Wait(ctx context.Context, key string, deadline time.Time, command func(time.Duration) Command) (any, bool) {
	select {
	case l.waitingSlots <- struct{}{}:
	case <-time.After(min(Poll, time.Until(deadline))):
		return nil, false
	case <-ctx.Done():
		return nil, false
	}
	reply := l.block(ctx, key, min(time.Until(deadline), LongestServerWait), command)
	<-l.waitingSlots
	if reply.Err != nil {
		l.Log.Debug("redisguard: cannot wait on the server", "key", key, "error", reply.Err)
		Pause(ctx, deadline)
	}
	return reply.Value, reply.Err == nil
}

// Pause is the rest between two polls.
func Pause(ctx context.Context, deadline time.Time) { Sleep(ctx, min(Poll, time.Until(deadline))) }

func (l *Link) block(ctx context.Context, key string, wait time.Duration, command func(time.Duration) Command) Reply {
	ctx, cancel := context.WithTimeout(ctx, wait+l.Timeout)
	defer cancel()
	defer context.AfterFunc(l.Life, cancel)()
	node, err := l.nodeFor(ctx, key)
	if err != nil {
		return Reply{Err: err}
	}
	w := l.waiterFor(node)
	// Closing it takes it out of the server's queue.
	keep := context.AfterFunc(ctx, w.close)
	reply := transmitOne(ctx, w.client, command(wait))
	if !keep() || reply.Err != nil || !l.shelve(w) {
		w.close()
	}
	return reply
}

func (l *Link) nodeFor(ctx context.Context, key string) (*redis.Client, error) {
	if l.cluster == nil {
		return l.client.(*redis.Client), nil
	}
	return l.cluster.MasterForKey(ctx, key)
}

// waiterFor reuses no connection of an earlier epoch: it may lead to a primary that Sentinel has replaced.
func (l *Link) waiterFor(node *redis.Client) waiter {
	epoch := l.Epoch.Load()
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.idle, func(w waiter) bool { return w.node == node && w.epoch == epoch }); i >= 0 {
		w := l.idle[i]
		l.idle = slices.Delete(l.idle, i, i+1)
		return w
	}
	// The new one replaces an idle one, so that the total stays within the limit.
	if len(l.idle) > 0 && (l.idle[0].epoch != epoch || len(l.idle)+len(l.waitingSlots) > cap(l.waitingSlots)) {
		go l.idle[0].close()
		l.idle = slices.Delete(l.idle, 0, 1)
	}
	return newWaiter(node, epoch)
}

func (l *Link) shelve(w waiter) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.isClosed {
		l.idle = append(l.idle, w)
	}
	return !l.isClosed
}

// privateOptions copies how the application connects and signs in, and none of its pool's settings.
func privateOptions(from *redis.Options, connections int) *redis.Options {
	return &redis.Options{
		Network:                      from.Network,
		Addr:                         from.Addr,
		Dialer:                       from.Dialer,
		DialTimeout:                  from.DialTimeout,
		TLSConfig:                    from.TLSConfig,
		OnConnect:                    from.OnConnect,
		Protocol:                     from.Protocol,
		ClientName:                   from.ClientName,
		DB:                           from.DB,
		Username:                     from.Username,
		Password:                     from.Password,
		AuthEmptyPassword:            from.AuthEmptyPassword,
		CredentialsProvider:          from.CredentialsProvider,
		CredentialsProviderContext:   from.CredentialsProviderContext,
		StreamingCredentialsProvider: from.StreamingCredentialsProvider,

		PoolSize:                 connections,
		PipelinePoolSize:         -1,
		DialerRetries:            1,
		ReadTimeout:              -1,
		ContextTimeoutEnabled:    true,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}
