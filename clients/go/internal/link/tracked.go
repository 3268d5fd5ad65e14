package link

import (
	"bufio"
	"cmp"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"example.com/redisguard/internal/resp"
	"github.com/redis/go-redis/v9"
)

// Tracked is a connection with CLIENT TRACKING on, which all callers share. The driver's pools will not
// do: they read a connection only now and then, and replace it without a word, and its tracking with it.
type Tracked struct {
	socket net.Conn
	lostAt atomic.Pointer[time.Time]
	lost   chan struct{}
	wake   chan struct{}

	mu      sync.Mutex
	unsent  []byte
	awaited []chan Reply
	lastKey string
}

// handshake is a socket that the driver may use, but not close.
type handshake struct{ net.Conn }

func (handshake) Close() error { return nil }

// dialTracked lets the driver connect and sign in as the application does, and then takes its socket.
func dialTracked(ctx context.Context, node *redis.Client, listener Listener) (*Tracked, error) {
	options := privateOptions(node.Options(), 1)
	socket, err := options.Dialer(ctx, options.Network, options.Addr)
	if err != nil {
		return nil, err
	}
	var isTaken atomic.Bool
	options.Protocol, options.MaxRetries = 3, -1
	options.Dialer = func(context.Context, string, string) (net.Conn, error) {
		if isTaken.Swap(true) {
			return nil, net.ErrClosed
		}
		return handshake{socket}, nil
	}
	client := redis.NewClient(options)
	// The driver would go on in RESP2 if HELLO failed, and no invalidation would come.
	replies := transmit(ctx, client, []Command{{"HELLO", "3"}, {"CLIENT", "TRACKING", "ON"}})
	if err := cmp.Or(replies[0].Err, replies[1].Err, client.Close(), socket.SetDeadline(time.Time{})); err != nil {
		_ = socket.Close() // The first error says more.
		return nil, err
	}
	t := &Tracked{socket: socket, lost: make(chan struct{}), wake: make(chan struct{}, 1)}
	go t.write()
	go t.read(listener)
	return t, nil
}

// LostAt is nil while every change to a key that was read on it is sure to be reported.
func (t *Tracked) LostAt() *time.Time { return t.lostAt.Load() }

func (t *Tracked) drop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.lostAt.CompareAndSwap(nil, new(time.Now())) {
		return
	}
	close(t.lost)
	for _, reply := range t.awaited {
		reply <- Reply{Err: net.ErrClosed}
	}
	t.awaited, t.unsent = nil, nil
}

// send takes a command of strings. It never blocks, and exactly one reply comes.
func (t *Tracked) send(command Command) <-chan Reply {
	reply := make(chan Reply, 1)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.LostAt() != nil {
		reply <- Reply{Err: net.ErrClosed}
		return reply
	}
	t.unsent, t.awaited = resp.Append(t.unsent, []any(command)), append(t.awaited, reply)
	if command[0] == "guard.get" {
		t.lastKey, _ = command[1].(string)
	}
	select {
	case t.wake <- struct{}{}:
	default:
	}
	return reply
}

func (t *Tracked) write() {
	defer t.drop()
	for batch := []byte(nil); ; {
		select {
		case <-t.lost:
			return
		case <-t.wake:
		}
		t.mu.Lock()
		batch, t.unsent = t.unsent, batch[:0]
		t.mu.Unlock()
		if _, err := t.socket.Write(batch); err != nil {
			return
		}
	}
}

func (t *Tracked) read(listener Listener) {
	defer t.drop()
	for reader := bufio.NewReaderSize(t.socket, 32<<10); ; {
		message, err := resp.Read(reader)
		if err != nil {
			return
		}
		switch it := message.(type) {
		case resp.Push:
			report(it, listener)
		case resp.Error:
			t.answer(Reply{Err: it})
		default:
			t.answer(Reply{Value: it})
		}
	}
}

func (t *Tracked) answer(reply Reply) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.awaited) > 0 {
		t.awaited[0] <- reply
		t.awaited = t.awaited[1:]
	}
}

func report(push resp.Push, listener Listener) {
	if len(push) < 2 || push[0] != "invalidate" {
		return
	}
	keys, hasKeys := push[1].([]any)
	if !hasKeys { // A flush.
		listener.ForgetAll()
	}
	for _, key := range keys {
		name, _ := key.(string)
		listener.Forget(name)
	}
}
