package link

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"example.com/redisguard/internal/topology"
	"github.com/redis/go-redis/v9"
)

const (
	// Each round needs a primary that the round before did not know.
	mostRounds = 8
	// CLUSTER NODES is asked of a random primary, which may be down.
	topologyTries        = 3
	connectionsToPrimary = 8
)

var clusterNodes = Command{"CLUSTER", "NODES"}

type primary = topology.Primary

// Server sends a command to one primary.
type Server func(context.Context, Command) Reply

// Primaries lists every primary, those without slots too, which the driver may not know.
func (l *Link) Primaries(ctx context.Context) ([]Server, error) {
	if l.cluster == nil {
		return []Server{l.Call}, nil
	}
	clients, err := l.readPrimaries(ctx)
	var servers []Server
	for _, client := range clients {
		servers = append(servers, func(ctx context.Context, command Command) Reply {
			return l.sendTo(ctx, client, []Command{command}, nil)[0]
		})
	}
	return servers, err
}

// OwnSlots has each primary's id and slots, by its own account. A half-moved slot is in brackets.
func (l *Link) OwnSlots(ctx context.Context) (string, error) {
	if l.cluster == nil {
		return "", nil
	}
	servers, err := l.Primaries(ctx)
	var all []string
	for _, server := range servers {
		reply := server(ctx, clusterNodes)
		if reply.Err != nil && !l.isNoClusterNode(reply) {
			return "", reply.Err
		}
		text, _ := reply.Value.(string)
		all = append(all, topology.OwnSlots(text))
	}
	slices.Sort(all)
	return strings.Join(all, "\n"), err
}

// A client from NewFailoverClusterClient has one primary, which is no cluster node.
func (l *Link) isNoClusterNode(reply Reply) bool {
	return l.cluster.Options().ClusterSlots != nil && strings.Contains(serverText(reply.Err), "cluster support disabled")
}

// CallAll succeeds once a topology, read after the command, has no primary that did not take it.
func (l *Link) CallAll(ctx context.Context, command Command) error {
	if l.cluster == nil || l.fault.Load() != nil {
		return l.Call(ctx, command).Err
	}
	l.mu.Lock()
	clients := l.primaries
	l.mu.Unlock()
	results := make(map[primary]*error)
	for range mostRounds {
		var calls sync.WaitGroup
		for node, client := range clients {
			if results[node] == nil {
				result := new(error)
				results[node] = result
				calls.Go(func() { *result = l.sendTo(ctx, client, []Command{command}, nil)[0].Err })
			}
		}
		calls.Wait()
		var err error
		if clients, err = l.readPrimaries(ctx); err != nil {
			return err
		}
		// A node that failed, and is no longer a primary, does not matter.
		var failures []error
		for node := range clients {
			if result := results[node]; result != nil {
				failures = append(failures, *result)
			}
		}
		if len(failures) == len(clients) {
			return errors.Join(failures...)
		}
	}
	return classify(command, errors.New("the cluster's primaries keep changing"))
}

// readPrimaries returns a map that nobody changes afterwards.
func (l *Link) readPrimaries(ctx context.Context) (map[primary]*redis.Client, error) {
	if fault := l.fault.Load(); fault != nil {
		return nil, *fault
	}
	origin, found, err := l.askTopology(ctx)
	for try := 1; try < topologyTries && errors.Is(err, ErrUnavailable); try++ {
		origin, found, err = l.askTopology(ctx)
	}
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isClosed {
		return nil, classify(clusterNodes, redis.ErrClosed)
	}
	gone, clients := maps.Clone(l.primaries), make(map[primary]*redis.Client)
	for _, node := range found {
		if clients[node] = gone[node]; clients[node] == nil {
			options := privateOptions(origin.Options(), connectionsToPrimary)
			options.Addr = node.Address(origin.NodeAddress())
			// The application's own factory may map addresses, or know each node's password.
			clients[node] = l.cluster.Options().NewClient(options)
		}
		delete(gone, node)
	}
	for _, client := range gone {
		_ = client.Close() // A command under way on it fails, and its node no longer matters.
	}
	l.primaries = clients
	return clients, nil
}

func (l *Link) askTopology(ctx context.Context) (*redis.Client, []primary, error) {
	origin, err := l.cluster.MasterForKey(ctx, strconv.Itoa(rand.Int()))
	if err != nil {
		return nil, nil, classify(clusterNodes, err)
	}
	reply := l.sendTo(ctx, origin, []Command{clusterNodes}, nil)[0]
	if l.isNoClusterNode(reply) {
		return l.fixedTopology(ctx, origin)
	}
	text, _ := reply.Value.(string)
	found := topology.Parse(text)
	if reply.Err == nil && len(found) == 0 {
		return nil, nil, classify(clusterNodes, errors.New("it names no primary"))
	}
	return origin, found, reply.Err
}

func (l *Link) fixedTopology(ctx context.Context, origin *redis.Client) (*redis.Client, []primary, error) {
	slots, err := l.cluster.Options().ClusterSlots(ctx)
	if err != nil {
		return nil, nil, classify(clusterNodes, err)
	}
	var found []primary
	for _, slot := range slots {
		for _, node := range slot.Nodes[:min(1, len(slot.Nodes))] {
			host, port, _ := net.SplitHostPort(node.Addr) // A bad one fails when it is dialled.
			if it := (primary{IP: host, Port: port}); !slices.Contains(found, it) {
				found = append(found, it)
			}
		}
	}
	return origin, found, nil
}
