package redisguard_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
	"github.com/redis/go-redis/v9"
)

// readAfterWaiting reads a key that another process is loading, and runs meanwhile during the wait.
func readAfterWaiting(t *testing.T, servers *servertest.Topology, orders *textCache, id int, meanwhile func()) {
	t.Helper()
	token := takeLease(servers, orders.Key(id))
	ended := make(chan struct{})
	go func() { expectStatus(t, orders, id, redisguard.Hit); close(ended) }()
	awaitBlocked(t, servers, 1)
	meanwhile()
	servers.Routed("GUARD.SETJITTER " + orders.Key(id) + ` "theirs" TOKEN ` + token)
	<-ended
}

func TestAWaitOutlastsTheClientsReadTimeoutAndTakesNoneOfItsPool(t *testing.T) {
	t.Parallel()
	servers := start(t, "single")
	const readTimeout = 2 * time.Second
	client := servers.Connect(t, redis.UniversalOptions{PoolSize: 1, ReadTimeout: readTimeout})
	orders := newCache(t, newGuard(t, client, redisguard.Options{}), textOptions{})
	readAfterWaiting(t, servers, orders, 1, func() {
		check(t, client.Ping(t.Context()).Err())
		sent := servers.Sent("guard.get")
		time.Sleep(readTimeout + readTimeout/4)
		expectEqual(t, servers.Sent("guard.get"), sent)
	})
	connections := servers.Info("total_connections_received")
	readAfterWaiting(t, servers, orders, 2, func() {})
	expectEqual(t, servers.Info("total_connections_received"), connections)
}

func TestTLSADatabaseAndTheManualsACLApplyToPrivateConnectionsToo(t *testing.T) {
	t.Parallel()
	certificate, key := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	check(t, exec.Command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
		"-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate).Run())
	port := servertest.FreePort()
	server := servertest.Start(t, "--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
	server.Expect(t, manualsACL(t), "OK")
	server.Expect(t, "SELECT 3", "OK")
	pem, err := os.ReadFile(certificate)
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	connect := func(password string, roots *x509.CertPool) (*redisguard.Guard, error) {
		client := redis.NewClient(&redis.Options{
			Addr: "127.0.0.1:" + port, TLSConfig: &tls.Config{RootCAs: roots}, DB: 3, ReadTimeout: servertest.Patience,
			CredentialsProvider: func() (string, string) { return "app", password },
		})
		t.Cleanup(func() { check(t, client.Close()) })
		return redisguard.New(t.Context(), client, redisguard.Options{StartInOutage: true, LocalCache: 10})
	}
	_, err = connect("wrong", roots)
	expectError(t, err, redisguard.ErrRejected)
	_, err = connect("PASSWORD", x509.NewCertPool())
	expectError(t, err, redisguard.ErrRejected)

	guard, err := connect("PASSWORD", roots)
	check(t, err)
	defer guard.Close()
	orders := newCache(t, guard, textOptions{Filter: "orders"})
	servers := &servertest.Topology{Primaries: []*servertest.Server{server}}
	readAfterWaiting(t, servers, orders, 1, func() {})
	check(t, orders.Invalidate(t.Context(), 1))
	expectStatus(t, orders, 1, redisguard.Loaded)
	keepLocally(t, servers, func() { awaitText(t, orders, "v1") })
	server.Expect(t, `SET order:1 "second"`, "OK")
	awaitText(t, orders, "second")
	expectError(t, orders.Clear(t.Context()), redisguard.ErrRejected)
}

func TestPasswordsReachEveryNodeOfSentinelAndCluster(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sentinel", "cluster"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			servers := start(t, kind)
			servers.Each(manualsACL(t) + " +scan")
			servers.Each("ACL SETUSER default >other")
			if servers.Sentinel != nil {
				servers.Sentinel.Expect(t, "ACL SETUSER default >watcher", "OK")
			}
			login := redis.UniversalOptions{Username: "app", Password: "PASSWORD", SentinelPassword: "watcher"}
			guard := newGuard(t, servers.Connect(t, login), redisguard.Options{})
			orders := newCache(t, guard, textOptions{})
			readAfterWaiting(t, servers, orders, 1, func() {})
			check(t, guard.InvalidateTag(t.Context(), "all"))
			check(t, orders.Clear(t.Context()))
			expectStatus(t, orders, 1, redisguard.Loaded)
		})
	}
}

func manualsACL(t *testing.T) string {
	manual, err := os.ReadFile("../../docs/operations.md")
	check(t, err)
	_, rest, _ := strings.Cut(string(manual), "ACL SETUSER app ")
	rules, _, _ := strings.Cut(rest, "\n")
	return "ACL SETUSER app " + rules
}

func TestTheWrongKindOfServerOrClientIsNamed(t *testing.T) {
	t.Parallel()
	read := func(server *servertest.Server) error {
		client := redis.NewClient(&redis.Options{Addr: server.Address, ReadTimeout: servertest.Patience})
		t.Cleanup(func() { check(t, client.Close()) })
		orders := newCache(t, newGuard(t, client, redisguard.Options{}), textOptions{})
		_, err := orders.GetMany(t.Context(), []int{1, 2, 3, 4, 5, 6, 7, 8}, nil)
		return err
	}
	expectError(t, read(servertest.StartWithoutModule(t)), redisguard.ErrModuleMissing)
	expectError(t, read(start(t, "cluster").Primaries[0]), redisguard.ErrConfig)
	_, err := redisguard.New(t.Context(), nil, redisguard.Options{})
	expectError(t, err, redisguard.ErrConfig)
}

func TestASilentServerIsAnOutageThatIsLoggedOnce(t *testing.T) {
	t.Parallel()
	servers, log := start(t, "single"), new(journal)
	client := servers.Connect(t, redis.UniversalOptions{ReadTimeout: -1})
	guard := newGuard(t, client, redisguard.Options{Timeout: time.Second, StartInOutage: true, Logger: log.logger()})
	orders := newCache(t, guard, textOptions{})
	servers.Primaries[0].Signal(t, syscall.SIGSTOP)
	expectStatus(t, orders, 1, redisguard.Loaded)
	eventually(t, "the outage begins", guard.InOutage)
	expectStatus(t, orders, 1, redisguard.Loaded)
	expectError(t, orders.Invalidate(t.Context(), 1), redisguard.ErrUnavailable)
	expectEqual(t, log.count("has begun")-log.count("has ended"), 1)
	servers.Primaries[0].Signal(t, syscall.SIGCONT)
	eventually(t, "the outage ends", func() bool {
		return !guard.InOutage() && guard.PendingWrites() == 0 && log.count("has begun") == log.count("has ended")
	})
}

// spy is an application's hook, such as a tracer's.
type spy struct {
	traced atomic.Int32
}

func (s *spy) DialHook(next redis.DialHook) redis.DialHook { return next }

func (s *spy) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (s *spy) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if ctx.Value(tenantKey{}) != nil {
			s.traced.Add(1)
		}
		return next(ctx, cmd)
	}
}

func TestTheClientsHooksSeeCommandsWithTheirContext(t *testing.T) {
	t.Parallel()
	client, hook := start(t, "single").Connect(t, redis.UniversalOptions{}), new(spy)
	orders := newCache(t, newGuard(t, client, redisguard.Options{}), textOptions{})
	client.AddHook(hook)
	_, err := orders.Get(context.WithValue(t.Context(), tenantKey{}, "acme"), 1, loadText)
	check(t, err)
	if hook.traced.Load() < 2 {
		t.Errorf("the hook saw %d of a read and a fill", hook.traced.Load())
	}
}

// breaking is a connection that a proxy has dropped unseen, once the flag is set.
type breaking struct {
	net.Conn
	mustBreak *atomic.Bool
}

func (b breaking) Write(data []byte) (int, error) {
	if strings.Contains(strings.ToLower(string(data)), "guard.") && b.mustBreak.Swap(false) {
		return 0, syscall.ECONNRESET
	}
	return b.Conn.Write(data)
}

func TestADroppedConnectionIsRetriedButForAThrottle(t *testing.T) {
	t.Parallel()
	var mustBreak atomic.Bool
	client := start(t, "single").Connect(t, redis.UniversalOptions{Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return breaking{conn, &mustBreak}, err
	}})
	guard := newGuard(t, client, redisguard.Options{})
	orders := newCache(t, guard, textOptions{})
	expectStatus(t, orders, 1, redisguard.Loaded)
	mustBreak.Store(true)
	expectStatus(t, orders, 1, redisguard.Hit)
	mustBreak.Store(true)
	check(t, orders.Invalidate(t.Context(), 1, 2))
	mustBreak.Store(true)
	_, err := guard.Throttle(t.Context(), "rate:1", 1, time.Hour)
	expectError(t, err, redisguard.ErrUnavailable)
}

// deaf is a connection that is dropped after the server has run a command, and before its reply is read.
type deaf struct {
	net.Conn
	command *atomic.Pointer[string]
	isCut   bool
}

func (d *deaf) Write(data []byte) (int, error) {
	if name := d.command.Load(); name != nil && strings.Contains(string(data), *name) {
		d.isCut = d.command.CompareAndSwap(name, nil)
	}
	return d.Conn.Write(data)
}

func (d *deaf) Read(data []byte) (int, error) {
	n, err := d.Conn.Read(data)
	if d.isCut {
		_ = d.Close() // The driver may read again.
		return 0, syscall.ECONNRESET
	}
	return n, err
}

func TestALostReplyIsNeverTakenForARefusal(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"single", "sentinel", "cluster"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			var command atomic.Pointer[string]
			servers := start(t, kind)
			client := servers.Connect(t, redis.UniversalOptions{Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				return &deaf{Conn: conn, command: &command}, err
			}})
			guard := newGuard(t, client, redisguard.Options{})
			lock, err := guard.Lock(t.Context(), "lock:1", time.Hour, 0)
			check(t, err)
			command.Store(new("GUARD.UNLOCK"))
			expectError(t, lock.Release(t.Context()), redisguard.ErrUnavailable)
			expectEqual(t, servers.Routed("EXISTS lock:1"), "0")

			command.Store(new("GUARD.BFCOMMIT"))
			orders := newCache(t, guard, textOptions{Filter: "orders"})
			expectError(t, orders.RebuildFilter(t.Context(), redisguard.FilterSize{Capacity: 10}, scanOf(1)), redisguard.ErrUnavailable)

			command.Store(new("GUARD.THROTTLE"))
			_, err = guard.Throttle(t.Context(), "rate:1", 5, time.Hour)
			expectError(t, err, redisguard.ErrUnavailable)
			expectEqual(t, servers.Sent("guard.throttle"), 1)
		})
	}
}

// Not parallel, since it looks at every goroutine.
func TestCloseLeavesNoGoroutineOrConnectionAndTheClientOpen(t *testing.T) {
	servers := start(t, "single")
	client := servers.Connect(t, redis.UniversalOptions{})
	guard := newGuard(t, client, redisguard.Options{})
	orders := newCache(t, guard, textOptions{Filter: "orders", FilterSource: &redisguard.FilterSource[int]{
		Size: redisguard.FilterSize{Capacity: 10}, Every: time.Hour, Scan: scanOf(1),
	}})
	readAfterWaiting(t, servers, orders, 1, func() {})
	lock, err := guard.Lock(t.Context(), "lock:1", time.Hour, 0)
	check(t, err)
	check(t, guard.Close())
	expectEqual(t, lock.Held(), false)
	eventually(t, "the goroutines end", func() bool {
		stacks := make([]byte, 1<<20)
		text := string(stacks[:runtime.Stack(stacks, true)])
		return !strings.Contains(text, "example.com/redisguard.") && !strings.Contains(text, "internal/link.")
	})
	check(t, client.Ping(t.Context()).Err())
	check(t, client.Close())
	eventually(t, "the connections close", func() bool { return servers.Info("connected_clients") == 1 })
}
