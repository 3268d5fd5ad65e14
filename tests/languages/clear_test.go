package languages

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"example.com/redisguard/internal/servertest"
)

// One on each primary.
var clearedKeys = []string{"order:{3}:1", "order:{1}:1"}

func TestClearLeavesNoKeyThatMovesBehindItsScan(t *testing.T) {
	for _, language := range languages {
		for _, move := range []string{"half", "whole"} {
			t.Run(language+"/"+move, func(t *testing.T) {
				t.Parallel()
				servers := servertest.StartTopology(t, "cluster", os.Getenv("GUARD_MODULE"))
				r := startReader(t, language, servers)
				askAll([]*reader{r}, "clear", "OK")
				for node, key := range clearedKeys {
					servers.Primaries[node].Expect(t, "GUARD.SETJITTER "+key+" old 1h", "OK")
				}

				unseen := clearedKeys[1-freezeAfterFirstScan(t, servers, r)]
				servers.StartMoving(t, unseen)
				if move == "whole" {
					servers.FinishMoving(t, unseen)
				}
				check(t, r.process.Signal(syscall.SIGCONT))

				r.expect("clear", "OK")
				for _, node := range servers.Primaries {
					node.Expect(t, "DBSIZE", "0")
				}
			})
		}
	}
}

// freezeAfterFirstScan begins a clear, and returns the primary that it has scanned.
func freezeAfterFirstScan(t *testing.T, servers *servertest.Topology, r *reader) (scanned int) {
	servers.Each("CLIENT PAUSE 60000 WRITE")
	r.send("clear")
	servertest.Eventually(t, "its first removal waits", func() bool {
		scanned = slices.IndexFunc(servers.Primaries, func(node *servertest.Server) bool {
			return node.Info("blocked_clients") != "0"
		})
		return scanned >= 0
	})
	check(t, r.process.Signal(syscall.SIGSTOP))
	servers.Each("CLIENT UNPAUSE")
	return scanned
}
