package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	heartbeat  = time.Second
	firstRetry = 10 * time.Millisecond
)

// dialCounter is a hook on the application's client. The pool replaces connections without a word,
// and the server behind a new one may be another, which Sentinel has promoted.
type dialCounter struct {
	epoch    *atomic.Uint64
	tracking *tracking // only of a failover client
}

func (d dialCounter) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := next(ctx, network, address)
		if err == nil {
			d.epoch.Add(1)
			if d.tracking != nil {
				d.tracking.follow(conn.RemoteAddr())
			}
		}
		return conn, err
	}
}

func (dialCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (dialCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// suspect brings the next heartbeat forward.
func (l *Link) suspect() {
	select {
	case l.suspicion <- struct{}{}:
	default:
	}
}

// watch begins and ends faults.
func (l *Link) watch() {
	for l.Life.Err() == nil {
		for pause := firstRetry; l.fault.Load() != nil && Sleep(l.Life, pause); pause = min(2*pause, heartbeat) {
			l.note(l.greet(l.Life))
		}
		select {
		case <-l.Life.Done():
		case <-l.suspicion:
			// While one node of a cluster is down, every command to it asks for this.
			if l.note(l.greet(l.Life)); l.fault.Load() == nil {
				Sleep(l.Life, heartbeat/4)
			}
		case <-time.After(heartbeat):
			if !l.hasAnswered.Swap(false) && l.pingAny(l.Life) != nil {
				l.note(l.greet(l.Life))
			}
		}
	}
}

// note takes the result of a greeting. Refused credentials are no fault: each call reports them.
func (l *Link) note(err error) {
	wasDown, isDown := l.IsDown(), errors.Is(err, ErrUnavailable)
	switch {
	case l.Life.Err() != nil:
		return
	case isDown && !wasDown:
		l.Log.Warn("redisguard: an outage of Redis has begun", "error", err)
		l.Epoch.Add(1)
		l.tracking.dropAll()
	case wasDown && !isDown:
		if l.Listener != nil {
			l.Listener.ForgetAll()
		}
		l.Log.Info("redisguard: the outage of Redis has ended")
	}
	if isDown || errors.Is(err, ErrModuleTooOld) {
		l.fault.Store(&err)
	} else {
		l.fault.Store(nil)
	}
}

// greet succeeds if any primary answers, and none has an older module. In a cluster it makes the driver
// read the topology again, which is how a promoted replica is found.
func (l *Link) greet(ctx context.Context) error {
	if l.cluster == nil {
		return l.greetNode(ctx, l.client.(*redis.Client))
	}
	var answer atomic.Pointer[error] // nil from a primary that is fit, unless another is too old
	failed := make(chan error, 1)
	go func() {
		// Dead seeds are tried one after another, so this may need longer than its caller waits.
		ctx, cancel := context.WithTimeout(l.Life, max(time.Minute, l.Timeout))
		defer cancel()
		failed <- l.cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
			l.mu.Lock()
			l.nodes[node.Options().Addr] = node
			l.mu.Unlock()
			err := l.greetNode(ctx, node)
			if err == nil {
				answer.CompareAndSwap(nil, &err)
			} else if errors.Is(err, ErrModuleTooOld) {
				answer.Store(&err)
			}
			return err
		})
	}()
	err := errSilent
	select {
	case err = <-failed:
	case <-time.After(l.Timeout):
	case <-ctx.Done():
		return ctx.Err()
	}
	switch {
	case answer.Load() != nil:
		return *answer.Load()
	case errors.Is(err, errSilent):
		return l.greetKnown(ctx)
	case err == nil || errors.Is(err, ErrUnavailable) || errors.Is(err, ErrRejected):
		return err
	}
	return classify(Command{"CLUSTER", "SLOTS"}, err)
}

// greetKnown is for when a silent node holds up the reading of the topology. The first to answer decides.
func (l *Link) greetKnown(ctx context.Context) error {
	l.mu.Lock()
	count := len(l.nodes)
	results := make(chan error, count)
	for _, node := range l.nodes {
		go func() { results <- l.greetNode(ctx, node) }()
	}
	l.mu.Unlock()
	for range count {
		if err := <-results; err == nil || errors.Is(err, ErrModuleTooOld) {
			return err
		}
	}
	return classify(Command{"CLUSTER", "SLOTS"}, errSilent)
}

// greetNode needs PING too, since a server that is loading its data answers HELLO. No ACL refuses that.
func (l *Link) greetNode(ctx context.Context, node *redis.Client) error {
	if err := l.ping(ctx, node); err != nil {
		return err
	}
	reply := l.sendTo(ctx, node, []Command{{"HELLO"}}, nil)[0]
	hello := fieldsOf(reply.Value)
	// A failover client does not show its ReplicaOnly.
	if isFailover(node) && hello["role"] == "replica" {
		return fmt.Errorf("%w: the failover client leads to a replica: a guard writes, so leave ReplicaOnly off", ErrConfig)
	}
	return cmp.Or(reply.Err, checkVersion(hello))
}

func (l *Link) pingAny(ctx context.Context) error {
	if l.cluster == nil {
		return l.ping(ctx, l.client)
	}
	node, err := l.nodeFor(ctx, strconv.Itoa(rand.Int()))
	if err != nil {
		return err
	}
	return l.ping(ctx, node)
}

// A server that is loading its data is an outage. One that refuses writes is not.
func (l *Link) ping(ctx context.Context, client redis.UniversalClient) error {
	err := l.sendTo(ctx, client, []Command{{"PING"}}, nil)[0].Err
	if IsWriteRefusal(err) || Code(err) == "NOPERM" {
		return nil
	}
	return err
}
