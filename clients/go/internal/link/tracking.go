package link

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Listener keeps what Redis has answered on tracked connections.
type Listener interface {
	Invalidate(key string, at Place)
	ForgetAll()
}

// tracking has a tracked connection to each primary that is read from.
type tracking struct {
	mu sync.Mutex
	// byAddress has nil while a connection is being made, and for a while after that has failed.
	byAddress map[string]*Tracked
	// primary is where a failover client last connected.
	primary string
}

var errReplica = errors.New("the server is a replica")

// SendTracked is Send for reads whose answers are to be kept. Each reply comes with its place, which is
// zero for one that had to go through the application's client.
func (l *Link) SendTracked(ctx context.Context, commands []Command, late Late) ([]Reply, []Place) {
	replies, places := make([]Reply, len(commands)), make([]Place, len(commands))
	for from := 0; from < len(commands); from += longestPipeline {
		to := min(from+longestPipeline, len(commands))
		l.tryTracked(ctx, commands[from:to], replies[from:to], places[from:to], late)
	}
	var rest []Command
	for i, place := range places {
		if place.Way == nil {
			rest = append(rest, commands[i])
		}
	}
	others := l.Send(ctx, rest, late)
	for i, place := range places {
		if place.Way == nil {
			replies[i], others = others[0], others[1:]
		}
	}
	return replies, places
}

// tryTracked leaves a place zero if its command is still to be sent.
func (l *Link) tryTracked(caller context.Context, commands []Command, replies []Reply, places []Place, late Late) {
	if l.fault.Load() != nil || caller.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(caller, l.Timeout)
	defer cancel()
	coming := make([]<-chan arrival, len(commands))
	for i, command := range commands {
		key, _ := command[1].(string)
		if node, err := l.nodeFor(ctx, key); err != nil {
			break
		} else if way := l.trackedTo(node); way != nil {
			places[i].Way, coming[i] = way, way.send(command)
		}
	}
	for i, place := range places {
		if place.Way == nil {
			continue
		}
		reply, hasCome := await(ctx, coming[i])
		code := Code(reply.Err)
		switch {
		case !hasCome && HasEnded(caller) != nil:
			l.Go(func() { late(l, commands[i], (<-coming[i]).Reply) })
		case !hasCome || code == "READONLY":
			place.Way.drop()
		}
		// The driver follows redirections, and may know of a newer primary.
		if reply.Err == net.ErrClosed || code == "MOVED" || code == "ASK" || code == "READONLY" {
			places[i].Way = nil
		} else if reply.Err != nil {
			reply.Err = l.conclude(caller, commands[i], reply.Err)
		}
		replies[i], places[i].Number = reply.Reply, reply.number
	}
}

// await prefers a reply that has come to a context that has ended. A loss by then leaves no time to try again.
func await(ctx context.Context, coming <-chan arrival) (reply arrival, hasCome bool) {
	select {
	case reply = <-coming:
	case <-ctx.Done():
		if len(coming) == 0 {
			return arrival{Reply: Reply{Err: errSilent}}, false
		}
		reply = <-coming
	}
	if reply.Err == net.ErrClosed && ctx.Err() != nil {
		reply.Err = errSilent
	}
	return reply, true
}

// trackedTo never waits: with no connection it starts on one, and returns nil.
func (l *Link) trackedTo(node *redis.Client) *Tracked {
	t, isNew := l.tracking.claim(node)
	if isNew {
		l.Go(func() { l.track(node, nil) })
	}
	return t
}

func (k *tracking) claim(node *redis.Client) (t *Tracked, isNew bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	t, isKnown := k.byAddress[node.Options().Addr]
	k.byAddress[node.Options().Addr] = t
	return t, !isKnown
}

// startTracking connects to every primary, and fails if one refuses to track.
func (l *Link) startTracking(ctx context.Context) error {
	l.mu.Lock()
	nodes := slices.Collect(maps.Values(l.nodes))
	l.mu.Unlock()
	if l.cluster == nil {
		nodes = append(nodes, l.client.(*redis.Client))
	}
	results := make(chan error, len(nodes))
	for _, node := range nodes {
		l.tracking.claim(node)
		l.Go(func() { l.track(node, results) })
	}
	for range nodes {
		select {
		case err := <-results:
			if errors.Is(err, ErrRejected) {
				return fmt.Errorf("%w (LocalCache needs it)", err)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// track looks after one connection from its making to its loss. The next read of that node starts another.
func (l *Link) track(node *redis.Client, result chan<- error) {
	address := node.Options().Addr
	t, standing, err := l.connectTracked(node)
	if err == nil {
		// What was kept before is now of no use, in an outage either.
		l.Listener.ForgetAll()
		l.tracking.publish(address, t)
	}
	if result != nil {
		result <- err
	}
	pause := heartbeat / 4
	switch {
	case err == nil:
		l.watchTracked(t, address, standing)
		t.drop()
		_ = t.socket.Close() // It may be broken already.
		l.suspect()
	case errors.Is(err, ErrRejected) && result == nil:
		l.Log.Warn("redisguard: a server does not track keys, so its answers are not kept locally", "error", err)
		pause = 10 * heartbeat
	}
	Sleep(l.Life, pause)
	l.tracking.mu.Lock()
	defer l.tracking.mu.Unlock()
	delete(l.tracking.byAddress, address)
}

func (l *Link) connectTracked(node *redis.Client) (t *Tracked, standing string, err error) {
	ctx, cancel := context.WithTimeout(l.Life, l.Timeout)
	defer cancel()
	if t, err = dialTracked(ctx, node, l.Listener); err == nil {
		if standing, err = l.standingOf(t); err == nil {
			return t, standing, nil
		}
		t.drop()
		_ = t.socket.Close() // The first error says more.
	}
	return nil, "", classify(Command{"CLIENT", "TRACKING"}, err)
}

// watchTracked returns when the connection is lost or silent, or its server's standing has changed.
func (l *Link) watchTracked(t *Tracked, address, standing string) {
	for {
		select {
		case <-t.lost:
			return
		case <-l.Life.Done():
			return
		case <-time.After(heartbeat):
		}
		if now, err := l.standingOf(t); err != nil || now != standing || l.isRoutedAway(t, address) {
			return
		}
	}
}

// isRoutedAway reports whether the driver knows of a newer primary than this one does.
func (l *Link) isRoutedAway(t *Tracked, address string) bool {
	t.mu.Lock()
	key := t.lastKey
	t.mu.Unlock()
	if key == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(l.Life, l.Timeout)
	defer cancel()
	node, err := l.nodeFor(ctx, key)
	return err != nil || node.Options().Addr != address
}

// standingOf is what a primary's word depends on. In a cluster that is its slots: no invalidation comes
// for a key that is written on another node.
func (l *Link) standingOf(t *Tracked) (string, error) {
	ctx, cancel := context.WithTimeout(l.Life, l.Timeout)
	defer cancel()
	coming := []<-chan arrival{t.send(Command{"HELLO"})}
	if l.cluster != nil {
		coming = append(coming, t.send(Command{"CLUSTER", "INFO"}), t.send(clusterNodes))
	}
	var standing []string
	for i := range coming {
		reply, _ := await(ctx, coming[i])
		// A failover cluster client's server is no cluster node.
		if reply.Err != nil && !strings.Contains(serverText(reply.Err), "cluster support disabled") {
			return "", reply.Err
		} else if fieldsOf(reply.Value)["role"] == "replica" {
			return "", errReplica
		}
		text, _ := reply.Value.(string)
		if strings.Contains(text, "cluster_state:fail") {
			return "", errors.New("the cluster is down")
		}
		for line := range strings.Lines(text) {
			if strings.Contains(line, " myself,") {
				fields := strings.Fields(line)
				isMoving := func(slots string) bool { return slots[0] == '[' }
				standing = slices.DeleteFunc(fields[min(8, len(fields)):], isMoving)
			}
		}
	}
	return strings.Join(standing, " "), nil
}

func (k *tracking) publish(address string, t *Tracked) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.byAddress[address] = t
	k.dropReplaced()
}

// follow is told where a failover client has connected. A primary that Sentinel has replaced goes on
// answering for seconds, and hears of no write.
func (k *tracking) follow(primary net.Addr) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.primary = fmt.Sprint(primary)
	k.dropReplaced()
}

func (k *tracking) dropReplaced() {
	for _, t := range k.byAddress {
		if t != nil && k.primary != "" && fmt.Sprint(t.socket.RemoteAddr()) != k.primary {
			t.drop()
		}
	}
}

func (k *tracking) dropAll() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, t := range k.byAddress {
		if t != nil {
			t.drop()
		}
	}
}
