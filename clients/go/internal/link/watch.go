package link

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	heartbeat  = time.Second
	firstRetry = 10 * time.Millisecond
)

var ping = Command{"PING"}

// dialCounter is a hook on the application's client. The pool replaces connections without a word,
// and the server behind a new one may have restarted or been promoted.
type dialCounter struct{ epoch *Counter }

func (d dialCounter) watch(node *redis.Client) { node.AddHook(d) }

func (d dialCounter) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := next(ctx, network, address)
		if err == nil {
			d.epoch.Add()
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

// watch begins and ends outages.
func (l *Link) watch() {
	for l.Life.Err() == nil {
		if l.IsDown() {
			l.awaitReturn()
		}
		var err error
		select {
		case <-l.Life.Done():
		case <-l.suspicion:
			err = l.greet(l.Life)
			// While one node of a cluster is down, every command to it asks for this.
			if err == nil {
				Sleep(l.Life, heartbeat/4)
			}
		case <-time.After(heartbeat):
			if !l.hasAnswered.Swap(false) && l.pingAny(l.Life) != nil {
				err = l.greet(l.Life)
			}
		}
		// Refused credentials are no outage: each call reports them.
		if errors.Is(err, ErrUnavailable) {
			l.beginOutage(err)
		}
	}
}

func (l *Link) beginOutage(cause error) {
	l.Log.Warn("redisguard: an outage of Redis has begun", "error", cause)
	l.Epoch.Add()
	l.isDown.Store(true)
}

func (l *Link) awaitReturn() {
	for pause := firstRetry; Sleep(l.Life, pause); pause = min(2*pause, heartbeat) {
		if err := l.greet(l.Life); !errors.Is(err, ErrUnavailable) && l.Life.Err() == nil {
			l.Log.Info("redisguard: the outage of Redis has ended")
			l.isDown.Store(false)
			l.Epoch.Add()
			return
		}
	}
}

// greet succeeds if any primary answers. In a cluster it makes the driver read the topology again,
// which is how a promoted replica is found.
func (l *Link) greet(ctx context.Context) error {
	if l.cluster == nil {
		return l.ping(ctx, l.client)
	}
	answered, failed := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		// Dead seeds are tried one after another, so this may need longer than its caller waits.
		ctx, cancel := context.WithTimeout(l.Life, max(time.Minute, l.Timeout))
		defer cancel()
		failed <- l.cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
			l.adopt(node)
			err := l.ping(ctx, node)
			if err == nil {
				select {
				case answered <- struct{}{}:
				default:
				}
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
	case err == nil || len(answered) > 0:
		return nil
	case errors.Is(err, errSilent) && l.answersSomewhere(ctx):
		return nil
	case errors.Is(err, ErrUnavailable) || errors.Is(err, ErrRejected):
		return err
	}
	return classify(Command{"CLUSTER", "SLOTS"}, err)
}

// adopt hooks a node that the cluster client made before this link. A second hook would only count twice.
func (l *Link) adopt(node *redis.Client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if address := node.Options().Addr; l.nodes[address] != node {
		l.nodes[address] = node
		dialCounter{l.Epoch}.watch(node)
	}
}

// answersSomewhere asks the nodes that are known, for when a silent one holds up the reading of the topology.
func (l *Link) answersSomewhere(ctx context.Context) bool {
	l.mu.Lock()
	count := len(l.nodes)
	results := make(chan error, count)
	for _, node := range l.nodes {
		go func() { results <- l.ping(ctx, node) }()
	}
	l.mu.Unlock()
	for range count {
		if <-results == nil {
			return true
		}
	}
	return false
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
	err := l.sendTo(ctx, client, []Command{ping}, nil)[0].Err
	if IsWriteRefusal(err) || Code(err) == "NOPERM" {
		return nil
	}
	return err
}
