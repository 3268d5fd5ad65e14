package redisguard_test

import (
	"context"
	"strings"
	"testing"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
	"github.com/redis/go-redis/v9"
)

// startWithReplica returns once clients can learn of a replica of the last primary, which has the
// slots of {a} and {d}.
func startWithReplica(t *testing.T, kind string) (*servertest.Topology, *servertest.Server) {
	servers := start(t, kind)
	if kind == "cluster" {
		return servers, servers.AddReplica(t, servers.Primaries[1])
	}
	eventually(t, "Sentinel sees the replica", func() bool {
		text := servers.Sentinel.Call("SENTINEL REPLICAS " + servertest.Service)
		return strings.Contains(text, "flags slave ") && strings.Contains(text, "master-link-status ok")
	})
	return servers, servers.Replica
}

func TestNothingIsAskedOfALaggingReplica(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]struct {
		kind    string
		options redis.UniversalOptions
		// The driver learns from the server that the module's reads are read-only.
		asksForFlags bool
	}{
		"cluster, ReadOnly":       {"cluster", redis.UniversalOptions{ReadOnly: true}, false},
		"cluster, live flags":     {"cluster", redis.UniversalOptions{ReadOnly: true}, true},
		"sentinel, RouteRandomly": {"sentinel", redis.UniversalOptions{RouteRandomly: true}, false},
		"sentinel, ReplicaOnly":   {"sentinel", redis.UniversalOptions{ReadOnly: true, IsClusterMode: true}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers, replica := startWithReplica(t, setup.kind)
			client, hook := servers.Connect(t, setup.options).(*redis.ClusterClient), new(spy)
			if setup.asksForFlags {
				client.SetCommandInfoResolver(client.NewDynamicResolver())
			}
			client.AddHook(hook)
			orders := newCache(t, newGuard(t, client, redisguard.Options{}), textOptions{Prefix: "{a}:", Filter: "{d}orders"})
			check(t, orders.RebuildFilter(t.Context(), redisguard.FilterSize{Capacity: 100, ErrorRate: 1e-9}, scanOf(0)))
			eventually(t, "the replica has the filter", func() bool {
				return replica.Info("master_repl_offset") == servers.Primaries[len(servers.Primaries)-1].Info("master_repl_offset")
			})

			// This holds up the primary's stream, and no read.
			replica.Expect(t, "CLIENT PAUSE 600000 WRITE", "OK")
			servers.Routed("SET {a}late 1")
			eventually(t, "the application reads the replica", func() bool {
				client.ReloadState(t.Context())
				return client.Get(t.Context(), "{a}late").Err() == redis.Nil
			})

			// Several rounds, for a driver that picks a node at random.
			for id := 1; id < 30 && !t.Failed(); id += 3 {
				check(t, orders.Created(t.Context(), id, id+1, id+2))
				expectStatus(t, orders, id, redisguard.Loaded)
				// A replica's gate is open.
				expectStatus(t, orders, -id, redisguard.Absent)
				rows, err := orders.GetMany(t.Context(), []int{id + 1, id + 2}, func(context.Context, []int) (map[int]string, error) {
					return map[int]string{id + 1: "row", id + 2: "row"}, nil
				})
				check(t, err)
				expectEqual(t, len(rows), 2)

				traced := hook.traced.Load()
				_, err = orders.Get(context.WithValue(t.Context(), tenantKey{}, "acme"), id, loadText)
				check(t, err)
				expectEqual(t, hook.traced.Load()-traced, 1)

				servers.Routed("SET " + orders.Key(0) + " plain")
				check(t, orders.Clear(t.Context()))
				expectEqual(t, servers.Routed("EXISTS "+orders.Key(0)+" "+orders.Key(id)), "0")
			}
		})
	}
}

func TestAFailoverClientForReplicasOnlyIsRefused(t *testing.T) {
	t.Parallel()
	servers, _ := startWithReplica(t, "sentinel")
	for _, protocol := range []int{2, 3} {
		client := servers.Connect(t, redis.UniversalOptions{ReadOnly: true, Protocol: protocol})
		_, err := redisguard.New(t.Context(), client, redisguard.Options{Timeout: servertest.Patience, StartInOutage: true})
		expectError(t, err, redisguard.ErrConfig)
	}
}
