// Package servertest starts real servers with the module, for tests and benchmarks.
package servertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// Patience is generous, for a starved machine.
const Patience = time.Minute

// ErrDisk is an I/O error, for a database to fail with.
var ErrDisk error = diskError{}

type diskError struct{}

func (diskError) Error() string { return "disk on fire" }
func (diskError) Unwrap() error { return syscall.EIO }

// claims keeps the sockets of FreePort from the garbage collector.
var claims sync.Map

func init() { logging.Disable() }

// Server is one process, which ends with its test.
type Server struct {
	Port, Address string
	// Admin has one connection, which it keeps, since maxclients may allow no other.
	Admin *redis.Client

	dir       string
	arguments []string
	process   *os.Process
	exited    chan struct{}
}

// Start runs $REDIS_SERVER, or redis-server, with $GUARD_MODULE and further arguments.
func Start(t testing.TB, arguments ...string) *Server {
	return StartWith(t, os.Getenv("GUARD_MODULE"), arguments...)
}

// StartWith takes another build of the module.
func StartWith(t testing.TB, module string, arguments ...string) *Server {
	if module == "" {
		t.Fatal("set GUARD_MODULE to the path of libredis_guard.so")
	}
	usual := []string{"--save", "", "--repl-diskless-sync-delay", "0", "--loadmodule", module}
	return launch(t, "", append(usual, arguments...))
}

// StartWithoutModule runs a plain server.
func StartWithoutModule(t testing.TB) *Server { return launch(t, "", []string{"--save", ""}) }

func launch(t testing.TB, config string, arguments []string) *Server {
	s := &Server{Port: FreePort(), dir: t.TempDir()}
	s.Address = "127.0.0.1:" + s.Port
	file := filepath.Join(s.dir, "server.conf")
	Check(t, os.WriteFile(file, []byte(config), 0o600))
	s.arguments = append([]string{file, "--port", s.Port, "--bind", "127.0.0.1", "--dir", s.dir}, arguments...)
	s.Admin = redis.NewClient(&redis.Options{Addr: s.Address, Protocol: 2, PoolSize: 1, ReadTimeout: Patience})
	t.Cleanup(func() {
		s.Kill()
		Check(t, s.Admin.Close())
	})
	s.Restart(t)
	return s
}

// FreePort picks one below those that the system gives to outgoing connections, so that it stays free
// while its server restarts. A UDP socket with the same number claims it against other test processes.
func FreePort() string {
	for {
		port := strconv.Itoa(10_000 + rand.IntN(22_000))
		claim, err := net.ListenPacket("udp", "127.0.0.1:"+port)
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		} else if err != nil {
			panic(err)
		}
		claims.Store(port, claim)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && listener.Close() == nil {
			return port
		}
	}
}

// Restart starts it on the same port and files.
func (s *Server) Restart(t testing.TB) {
	log, err := os.CreateTemp(s.dir, "log")
	Check(t, err)
	defer log.Close()
	command := exec.Command(cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server"), s.arguments...)
	command.Stdout, command.Stderr, command.SysProcAttr = log, log, DyingWithParent()
	Check(t, command.Start())
	exited := make(chan struct{})
	s.process, s.exited = command.Process, exited
	go func() {
		_ = command.Wait() // It reports the kill.
		close(exited)
	}()
	Eventually(t, "the server starts", func() bool {
		text, err := os.ReadFile(log.Name())
		Check(t, err)
		select {
		case <-exited:
			t.Fatalf("the server did not start:\n%s", text)
		default:
		}
		return strings.Contains(string(text), "Ready to accept") || strings.Contains(string(text), "+monitor")
	})
}

// Replace restarts it with another build of the module.
func (s *Server) Replace(t testing.TB, module string) {
	s.Kill()
	s.arguments[slices.Index(s.arguments, "--loadmodule")+1] = module
	s.Restart(t)
}

// Kill is kill -9.
func (s *Server) Kill() {
	if s.process != nil && s.process.Kill() == nil {
		<-s.exited
	}
}

// Signal stops or continues it.
func (s *Server) Signal(t testing.TB, signal os.Signal) { Check(t, s.process.Signal(signal)) }

// Call runs a command whose words are separated by spaces, and flattens its reply into words.
func (s *Server) Call(line string) string {
	var words []any
	for word := range strings.FieldsSeq(line) {
		words = append(words, word)
	}
	reply, err := s.Admin.Do(context.Background(), words...).Result()
	if err != nil && err != redis.Nil {
		return "ERROR rejected: " + err.Error()
	}
	return flatten(reply)
}

// Expect fails the test unless that is the reply.
func (s *Server) Expect(t testing.TB, line, reply string) {
	t.Helper()
	if got := s.Call(line); got != reply {
		t.Fatalf("%s: got %q, want %q", line, got, reply)
	}
}

// Info returns a field of INFO, named in any letter case, or "".
func (s *Server) Info(field string) string {
	_, rest, _ := strings.Cut(strings.ToLower(s.Call("INFO all")), "\n"+strings.ToLower(field)+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

func flatten(reply any) string {
	items, isArray := reply.([]any)
	switch {
	case reply == nil:
		return "nil"
	case !isArray:
		return fmt.Sprint(reply)
	}
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = flatten(item)
	}
	return strings.Join(words, " ")
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out until ", what)
		}
	}
}
