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
	awaited []chan arrival
	lastKey string
}

// Place is where a reply or an invalidation came. It is zero for a reply that nothing tracks.
type Place struct {
	Way *Tracked
	// Number grows with each message on that connection.
	Number uint64
}

type arrival struct {
	Reply
	number uint64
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
		reply <- arrival{Reply: Reply{Err: net.ErrClosed}}
	}
	t.awaited, t.unsent = nil, nil
}

// send takes a command of strings. It never blocks, and exactly one reply comes.
func (t *Tracked) send(command Command) <-chan arrival {
	reply := make(chan arrival, 1)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.LostAt() != nil {
		reply <- arrival{Reply: Reply{Err: net.ErrClosed}}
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
	reader := bufio.NewReaderSize(t.socket, 32<<10)
	for number := uint64(1); ; number++ {
		message, err := resp.Read(reader)
		if err != nil {
			return
		}
		switch it := message.(type) {
		case resp.Push:
			report(it, Place{t, number}, listener)
		case resp.Error:
			t.answer(arrival{Reply{Err: it}, number})
		default:
			t.answer(arrival{Reply{Value: it}, number})
		}
	}
}

func (t *Tracked) answer(reply arrival) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.awaited) > 0 {
		t.awaited[0] <- reply
		t.awaited = t.awaited[1:]
	}
}

func report(push resp.Push, at Place, listener Listener) {
	if len(push) < 2 || push[0] != "invalidate" {
		return
	}
	keys, hasKeys := push[1].([]any)
	if !hasKeys { // A flush.
		listener.ForgetAll()
	}
	for _, key := range keys {
		name, _ := key.(string)
		listener.Invalidate(name, at)
	}
}
