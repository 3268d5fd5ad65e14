package link

// This file has all that leans on what go-redis does and does not promise. It is known to hold for
// 9.24, and replicas_test.go fails on a version where it does not.

import (
	"strings"

	"github.com/redis/go-redis/v9"
)

// once stops the driver's own retries, which would repeat a time-out or a refused write for seconds.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// forPrimary keeps a command from a replica, whose gate is open and whose values may be old. The driver
// has no option for that on one command. But it looks names up in lower case, and sends a command that
// it does not know to the primary of its first argument, with the usual hooks and redirections.
type forPrimary struct{ once }

func (c forPrimary) Name() string { return strings.ToUpper(c.once.Name()) }

func wrap(client redis.UniversalClient, cmd *redis.Cmd) redis.Cmder {
	// RouteRandomly and RouteByLatency set ReadOnly too.
	if cluster, ok := client.(*redis.ClusterClient); ok && cluster.Options().ReadOnly {
		return forPrimary{once{cmd}}
	}
	return once{cmd}
}

// isFailover reports whether the client finds its server through Sentinel.
func isFailover(client *redis.Client) bool { return client.Options().Addr == "FailoverClient" }
