// Package languages tests that the five clients share keys. README.md describes the readers.
package languages

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"example.com/redisguard/internal/servertest"
)

const shards = 64

func TestFiveLanguagesShareKeys(t *testing.T) {
	for _, kind := range []string{"single", "cluster"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			servers := servertest.StartTopology(t, kind, os.Getenv("GUARD_MODULE"))
			commitEmptyFilter(t, servers)
			var readers []*reader
			for _, language := range languages {
				readers = append(readers, startReader(t, language, servers))
			}
			aColdKeyIsLoadedOnce(t, servers, readers)
			allAgreeOnShards(readers)
			// The shared vectors put this id in shard 3.
			if got := servers.Routed("EXISTS order:{3}:123456789"); got != "1" {
				t.Errorf("the cold key is not where the manual says: %s", got)
			}
		})
	}
}

func commitEmptyFilter(t *testing.T, servers *servertest.Topology) {
	for shard := range shards {
		filter := fmt.Sprintf("orders:%d:{%d}", shards, shard)
		servers.Routed("GUARD.BFRESERVE " + filter + " 0.000000001 100 TOKEN test")
		if got := servers.Routed("GUARD.BFCOMMIT " + filter + " test"); got != "OK" {
			t.Fatal(got)
		}
	}
}

func aColdKeyIsLoadedOnce(t *testing.T, servers *servertest.Topology, readers []*reader) {
	const id = "int 123456789"
	// So that all have started, and can ask at once.
	askAll(readers, "get "+id, "ABSENT null")
	askAll(readers[:1], "created "+id, "OK")
	for _, r := range readers {
		r.send("get " + id)
	}
	winner := -1
	servertest.Eventually(t, "one loads while the others wait on the server", func() bool {
		winner = slices.IndexFunc(readers, func(r *reader) bool { return len(r.output) > 0 })
		return winner >= 0 && servers.Info("blocked_clients") == len(readers)-1
	})
	readers[winner].expect(id, "LOADING")
	finishLoad(readers, winner, id)
}

// allAgreeOnShards also gives each language its turn to load for the other four.
func allAgreeOnShards(readers []*reader) {
	for n := range readers {
		ids := []string{
			fmt.Sprint("int ", n), fmt.Sprint("int ", -1-n), fmt.Sprint("int ", 1<<53-1-n),
			fmt.Sprint("text A-100", n), fmt.Sprint("text a {b}:c ", n),
			fmt.Sprint("text café ", n), fmt.Sprint("text 订单-", n), fmt.Sprint("text 🙂", n),
		}
		for _, id := range ids {
			askAll(readers, "get "+id, "ABSENT null")
			askAll(readers[n:n+1], "created "+id, "OK")
			// Each of the others loads it, which takes the filter's word. A cached value would not.
			for step := 1; step < len(readers); step++ {
				loader := (n + step) % len(readers)
				askAll(readers[loader:loader+1], "get "+id, "LOADING")
				for _, r := range others(readers, loader) {
					r.send("get " + id)
				}
				finishLoad(readers, loader, id)
				askAll(readers[n:n+1], "created "+id, "OK")
			}
		}
	}
}

// finishLoad gives the loader its row, which the others are waiting for.
func finishLoad(readers []*reader, loader int, id string) {
	row := fmt.Sprintf(`{"by":%q,"items":["茶","<🙂>"],"total":25.5}`, readers[loader].language)
	readers[loader].send(row)
	readers[loader].expect(id, "LOADED "+row)
	for _, r := range others(readers, loader) {
		r.expect(id, "HIT "+row)
	}
}

func askAll(readers []*reader, line, want string) {
	for _, r := range readers {
		r.send(line)
	}
	for _, r := range readers {
		r.expect(line, want)
	}
}

func others(readers []*reader, one int) []*reader {
	return slices.Concat(readers[:one], readers[one+1:])
}
