// Package memory stands in for the module, for one client in its own process. It answers only the
// commands that this client sends, as it spells them, and never blocks: a waiter asks again.
package memory

import (
	"bufio"
	"context"
	"net"
	"strings"
	"sync"
	"time"

	"example.com/redisguard/internal/resp"
)

// A pipe has no buffer, and a client sends a whole pipeline before it reads.
const mostUnreadReplies = 1024

// Server is safe for concurrent use.
type Server struct {
	started time.Time

	mu sync.Mutex
	keys
	limits
}

// NewServer returns an empty one.
func NewServer() *Server {
	return &Server{
		started: time.Now(),
		keys: keys{
			filters: filters{live: map[string]*filter{}, builds: map[string]*filter{}},
			entries: map[string]*entry{}, tags: map[string]tagChange{},
		},
		limits: limits{locks: map[string]heldLock{}, uses: map[string][]use{}},
	}
}

// Dial is a Dialer for go-redis.
func (s *Server) Dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	replies := make(chan []byte, mostUnreadReplies)
	go func() {
		defer close(replies)
		for reader := bufio.NewReader(far); ; {
			command, err := resp.Read(reader)
			if err != nil {
				return
			}
			replies <- resp.Append(nil, s.run(command.([]any)))
		}
	}()
	go func() {
		for reply := range replies {
			_, _ = far.Write(reply) // It fails only if the client has gone.
		}
	}()
	return near, nil
}

func (s *Server) run(command []any) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := call{now: time.Since(s.started).Milliseconds()}
	for _, word := range command[1:] {
		c.words = append(c.words, word.(string))
	}
	switch name := strings.ToUpper(command[0].(string)); strings.TrimPrefix(name, "GUARD.") {
	case "GET":
		return s.get(c)
	case "SETJITTER":
		return s.setValue(c)
	case "SETNULL":
		return s.setNull(c)
	case "INVALIDATE":
		return s.invalidate(c)
	case "INVALIDATETAG":
		return s.invalidateTag(c)
	case "SCAN":
		return s.scan(c)
	case "RENEW":
		return s.setLease(c, c.millis(2, 0))
	case "UNLOCK":
		return max(s.unlock(c), s.setLease(c, 0))
	case "LOCK":
		return s.lock(c)
	case "VERIFY":
		return s.verify(c)
	case "THROTTLE":
		return s.throttle(c)
	case "BFRESERVE":
		return s.reserve(c)
	case "BFCLAIM":
		return s.claim(c)
	case "BFLOAD":
		return s.load(c)
	case "BFCOMMIT", "BFABORT":
		return s.endBuild(c, name == "GUARD.BFCOMMIT")
	case "AWAIT":
		return []any{"UNFOLLOWED", nil}
	case "HELLO":
		return []any{"role", "master"}
	case "PING":
		return "PONG"
	default:
		return resp.Error("ERR a Guard in memory has no command " + name)
	}
}
