package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Each Sentinel introduces itself on this channel of the primary's, every two seconds.
const (
	helloChannel = "__sentinel__:hello"
	helloPeriod  = 2 * time.Second
)

// sentinel is one that has introduced itself. A failover client does not show those that it was given.
type sentinel struct {
	mu      sync.Mutex
	client  *redis.SentinelClient
	service string
	// Why the last attempt failed, and until when that stands.
	failure error
	retryAt time.Time
}

// HasSentinel reports whether the client finds its primary through Sentinel.
func (l *Link) HasSentinel() bool {
	if l.cluster != nil {
		// As NewFailoverClusterClient sets it.
		return l.cluster.Options().ClusterSlots != nil
	}
	return isFailover(l.client.(*redis.Client))
}

// SentinelView is for GUARD.VERIFY: what a Sentinel says of each server, as a line of field=value words.
func (l *Link) SentinelView() (string, error) {
	s := &l.sentinel
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.retryAt) {
		return "", s.failure
	}
	ctx, cancel := context.WithTimeout(l.Life, helloPeriod+l.Timeout)
	defer cancel()
	view, err := l.askSentinel(ctx)
	if err != nil {
		s.hangUp()
		s.failure, s.retryAt = err, time.Now().Add(helloPeriod)
	}
	return view, err
}

func (l *Link) askSentinel(ctx context.Context) (string, error) {
	s := &l.sentinel
	if s.client == nil {
		if err := l.meetSentinel(ctx); err != nil {
			return "", err
		}
	}
	primary := s.client.Master(ctx, s.service)
	replicas, peers := s.client.Replicas(ctx, s.service), s.client.Sentinels(ctx, s.service)
	var view strings.Builder
	for _, server := range append(append(replicas.Val(), peers.Val()...), primary.Val()) {
		for field, value := range server {
			view.WriteString(field + "=" + value + " ")
		}
		view.WriteString("\n")
	}
	if err := errors.Join(primary.Err(), replicas.Err(), peers.Err()); err != nil {
		return "", err
	}
	return view.String(), nil
}

func (l *Link) meetSentinel(ctx context.Context) error {
	node, err := l.nodeFor(ctx, "")
	if err != nil {
		return err
	}
	listener := newWaiter(node, 0)
	defer listener.close()
	hellos := listener.client.Subscribe(ctx, helloChannel)
	defer func() { _ = hellos.Close() }() // Its client is closed next.
	hello, err := hellos.ReceiveMessage(ctx)
	if err != nil {
		return fmt.Errorf("SUBSCRIBE %s: %w", helloChannel, err)
	}
	// Its address, port, id and epoch, then the service's name.
	fields := strings.Split(hello.Payload, ",")
	if len(fields) < 5 {
		return fmt.Errorf("%q is no Sentinel's introduction", hello.Payload)
	}
	l.sentinel.service = fields[4]
	l.sentinel.client = redis.NewSentinelClient(privateOptions(&redis.Options{
		Addr:      net.JoinHostPort(fields[0], fields[1]),
		TLSConfig: node.Options().TLSConfig,
		Username:  l.SentinelUsername,
		Password:  l.SentinelPassword,
	}, 1))
	return nil
}

func (s *sentinel) hangUp() {
	if s.client != nil {
		_ = s.client.Close() // It fails only if it is closed already.
		s.client = nil
	}
}
