package servertest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Service is the name that Sentinel knows the primary by.
const Service = "guard"

// Topology is one server, a primary with its replica and a Sentinel, or a cluster of two primaries.
type Topology struct {
	Kind              string // "single", "sentinel" or "cluster"
	Primaries         []*Server
	Replica, Sentinel *Server

	module, busPort string
}

// StartTopology returns once it takes writes.
func StartTopology(t testing.TB, kind, module string) *Topology {
	top := &Topology{Kind: kind, module: module}
	switch kind {
	case "single":
		top.Primaries = []*Server{StartWith(t, module)}
	case "sentinel":
		top.startSentinel(t)
	case "cluster":
		top.Join(t, "0 8191")
		top.Join(t, "8192 16383")
		top.AwaitCluster(t)
	default:
		t.Fatal("unknown topology ", kind)
	}
	return top
}

func (top *Topology) startSentinel(t testing.TB) {
	primary := StartWith(t, top.module)
	top.Primaries = []*Server{primary}
	top.Replica = StartWith(t, top.module, "--replicaof", "127.0.0.1", primary.Port)
	Eventually(t, "the replica is linked", func() bool { return top.Replica.Info("master_link_status") == "up" })
	config := "sentinel monitor %[1]s 127.0.0.1 %[2]s 1\nsentinel down-after-milliseconds %[1]s 60000\nsentinel failover-timeout %[1]s 5000\n"
	top.Sentinel = launch(t, fmt.Sprintf(config, Service, primary.Port), []string{"--sentinel"})
}

// Join adds a primary to a cluster, with a range of slots or "".
func (top *Topology) Join(t testing.TB, slots string) *Server {
	bus := FreePort()
	node := StartWith(t, top.module, "--cluster-enabled", "yes", "--cluster-port", bus)
	if slots != "" {
		node.Expect(t, "CLUSTER ADDSLOTSRANGE "+slots, "OK")
	}
	node.Expect(t, fmt.Sprint("CLUSTER SET-CONFIG-EPOCH ", len(top.Primaries)+1), "OK")
	if len(top.Primaries) == 0 {
		top.busPort = bus
	} else {
		node.Expect(t, "CLUSTER MEET 127.0.0.1 "+top.Primaries[0].Port+" "+top.busPort, "OK")
	}
	top.Primaries = append(top.Primaries, node)
	return node
}

// AddReplica gives a cluster's primary a replica, and waits until every primary lists it.
func (top *Topology) AddReplica(t testing.TB, primary *Server) *Server {
	replica := top.Join(t, "")
	top.AwaitCluster(t)
	top.Primaries = top.Primaries[:len(top.Primaries)-1]
	replica.Expect(t, "CLUSTER REPLICATE "+primary.Call("CLUSTER MYID"), "OK")
	Eventually(t, "the replica is linked", func() bool { return replica.Info("master_link_status") == "up" })
	// One whose offset is still zero is not listed, and the primary's own pings are ten seconds apart.
	primary.Expect(t, "CONFIG SET repl-ping-replica-period 1", "OK")
	id := replica.Call("CLUSTER MYID")
	for _, node := range top.Primaries {
		Eventually(t, "the replica is listed", func() bool { return strings.Contains(node.Call("CLUSTER SLOTS"), id) })
	}
	return replica
}

// AwaitCluster waits until every node knows the others, and is ok.
func (top *Topology) AwaitCluster(t testing.TB) {
	for _, node := range top.Primaries {
		Eventually(t, "the cluster is up", func() bool {
			return strings.Contains(node.Call("CLUSTER INFO"), "cluster_state:ok") &&
				strings.Count(node.Call("CLUSTER NODES"), "master") == len(top.Primaries)
		})
	}
}

// Connect makes an application's client, which ends with the test.
func (top *Topology) Connect(t testing.TB, options redis.UniversalOptions) redis.UniversalClient {
	if options.ReadTimeout == 0 {
		options.ReadTimeout = Patience
	}
	options.Addrs = top.Addresses()
	if top.Sentinel != nil {
		options.Addrs, options.MasterName = []string{top.Sentinel.Address}, Service
	}
	client := redis.NewUniversalClient(&options)
	t.Cleanup(func() { _ = client.Close() }) // Its server may be gone.
	return client
}

// Addresses are the primaries'.
func (top *Topology) Addresses() (addresses []string) {
	for _, node := range top.Primaries {
		addresses = append(addresses, node.Address)
	}
	return addresses
}

// Each runs a command on every primary.
func (top *Topology) Each(line string) (replies []string) {
	for _, node := range top.Primaries {
		replies = append(replies, node.Call(line))
	}
	return replies
}

// Routed runs a command on the primary that does not answer MOVED.
func (top *Topology) Routed(line string) (reply string) {
	for _, node := range top.Primaries {
		if reply = node.Call(line); !strings.HasPrefix(reply, "ERROR rejected: MOVED") {
			break
		}
	}
	return reply
}

// Info sums a field of INFO over the primaries.
func (top *Topology) Info(field string) (sum int) {
	for _, node := range top.Primaries {
		n, _ := strconv.Atoi(node.Info(field)) // A missing one is zero.
		sum += n
	}
	return sum
}

// Sent sums a command's calls, less its failed calls.
func (top *Topology) Sent(command string) (sum int) {
	for _, node := range top.Primaries {
		for field := range strings.SplitSeq(node.Info("cmdstat_"+command), ",") {
			name, value, _ := strings.Cut(field, "=")
			n, _ := strconv.Atoi(value) // Only the counts are whole numbers.
			sum += n * map[string]int{"calls": 1, "failed_calls": -1}[name]
		}
	}
	return sum
}

// Kill kills every server but Sentinel: the replica first, so that it cannot be promoted.
func (top *Topology) Kill() {
	for _, node := range slices.Backward(top.dataNodes()) {
		node.Kill()
	}
}

// Restart undoes Kill.
func (top *Topology) Restart(t testing.TB) {
	for _, node := range top.dataNodes() {
		node.Restart(t)
		Eventually(t, "the server answers", func() bool { return node.Call("ECHO up") == "up" })
	}
	if top.Kind == "cluster" {
		top.AwaitCluster(t)
	}
}

func (top *Topology) dataNodes() []*Server {
	if top.Replica == nil {
		return top.Primaries
	}
	return []*Server{top.Primaries[0], top.Replica}
}

// Failover makes the replica the primary, and leaves the old one running.
func (top *Topology) Failover(t testing.TB) {
	offset := func(node *Server) int {
		n, _ := strconv.Atoi(node.Info("master_repl_offset")) // Zero until it is linked.
		return n
	}
	written := offset(top.Primaries[0])
	Eventually(t, "the replica catches up", func() bool { return offset(top.Replica) >= written })
	Eventually(t, "Sentinel names the replica", func() bool {
		if top.Sentinel.Call("SENTINEL GET-MASTER-ADDR-BY-NAME "+Service) == "127.0.0.1 "+top.Replica.Port {
			return true
		}
		// It refuses until it knows the replica. One reply gives both facts, or a failover that
		// ended in between would be followed by another, back to the old primary.
		state := top.Sentinel.Call("SENTINEL MASTER " + Service)
		if strings.Contains(state, " port "+top.Primaries[0].Port+" ") && !strings.Contains(state, "failover_in_progress") {
			top.Sentinel.Call("SENTINEL FAILOVER " + Service)
		}
		return false
	})
	top.Primaries[0], top.Replica = top.Replica, top.Primaries[0]
}
