// Package scenarios runs the suite that all clients share. tests/scenarios/README.md describes it.
package scenarios

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/redisguard/internal/servertest"
	"github.com/redis/go-redis/v9"
)

type scenario struct {
	Name      string
	On, Needs []string
	Rows      *string
	Policy    json.RawMessage
	// Decoded when it is played: one that is skipped may have settings that this client lacks.
	Steps json.RawMessage
}

type step struct {
	Do, With, Save, Start, Caller string
	Is, All                       *string
	Min, Max, Pick                *int
	Eventually, Fresh             bool
	Times, Repeat                 int
	Steps                         []step

	Client              clientSettings
	Cache               cacheSettings
	Load                loadSettings
	Soft, Settle, Trust millis
	MaxStaleness        *millis `json:"max_staleness"`
}

func needsOwnServers(steps []step) bool {
	return slices.ContainsFunc(steps, func(s step) bool {
		verb, _, _ := strings.Cut(s.Do, " ")
		return slices.Contains([]string{"kill", "kill_second", "failover", "replica", "start_moving"}, verb)
	})
}

// row is one way to run the suite.
type row struct {
	topology string
	driver   redis.UniversalOptions
	// lanes is how many sets of servers take turns at the scenarios that can share them.
	lanes int
}

func TestScenarios(t *testing.T) {
	// With no read time-out, commands take the path that does not rely on it.
	resp2 := redis.UniversalOptions{Protocol: 2, ReadTimeout: -1}
	rows := map[string]row{
		"single":   {topology: "single", lanes: 3},
		"resp2":    {topology: "single", driver: resp2, lanes: 3},
		"sentinel": {topology: "sentinel", lanes: 2},
		"cluster":  {topology: "cluster", lanes: 2},
	}
	// Not t.Parallel, whose limit is the number of cores: scenarios mostly wait.
	var runs sync.WaitGroup
	for name, row := range rows {
		runs.Go(func() { t.Run(name, row.run) })
	}
	runs.Wait()
}

var (
	needsServer = regexp.MustCompile(`"do":\s*"(redis|each|info|sent|time|warm)\b`)
	newClient   = regexp.MustCompile(`"do":\s*"open \w+"`)
)

// TestInMemory plays those that have one client, and neither look at a server nor set its policy.
func TestInMemory(t *testing.T) {
	for _, s := range readSuite(t) {
		if !slices.Contains(s.On, "single") || s.Policy != nil || s.Needs != nil || needsServer.Match(s.Steps) || len(newClient.FindAll(s.Steps, -1)) != 1 {
			continue
		}
		var steps []step
		if servertest.Check(t, decodeStrictly(s.Steps, &steps)); !needsOwnServers(steps) {
			t.Run(s.Name, func(t *testing.T) {
				t.Parallel()
				play(t, nil, redis.UniversalOptions{}, s, steps)
			})
		}
	}
}

func (r row) run(t *testing.T) {
	module := os.Getenv("GUARD_MODULE")
	lanes := make(chan *servertest.Topology, r.lanes)
	var runs sync.WaitGroup
	for range r.lanes {
		lanes <- nil
	}
	for _, s := range readSuite(t) {
		if !slices.Contains(s.On, r.topology) {
			continue
		}
		runs.Go(func() {
			t.Run(s.Name, func(inner *testing.T) {
				skipIfLacking(inner, s.Needs)
				var steps []step
				servertest.Check(inner, decodeStrictly(s.Steps, &steps))
				if needsOwnServers(steps) {
					play(inner, servertest.StartTopology(inner, r.topology, module), r.driver, s, steps)
					return
				}
				servers := <-lanes
				// First, so that it comes after the scenario's clients have been closed.
				inner.Cleanup(func() { lanes <- servers })
				if servers == nil {
					servers = servertest.StartTopology(outliving{inner, t}, r.topology, module)
				}
				play(inner, servers, r.driver, s, steps)
			})
		})
	}
	runs.Wait()
}

// outliving gives what one test starts to its parent.
type outliving struct {
	testing.TB
	parent *testing.T
}

func (o outliving) Cleanup(f func()) { o.parent.Cleanup(f) }
func (o outliving) TempDir() string  { return o.parent.TempDir() }

func skipIfLacking(t *testing.T, needs []string) {
	for _, need := range needs {
		has, isKnown := map[string]bool{"cancel": true, "local_cache": true, "local_filter": false}[need]
		if !isKnown {
			t.Fatal("unknown need ", need)
		} else if !has {
			t.Skip("needs ", need)
		}
	}
}

func readSuite(t *testing.T) (suite []scenario) {
	files, err := filepath.Glob(cmp.Or(os.Getenv("GUARD_SCENARIOS"), "../../../../tests/scenarios") + "/*.json")
	if err != nil || len(files) == 0 {
		t.Fatal("there are no scenarios: ", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		servertest.Check(t, err)
		var scenarios []scenario
		if err := decodeStrictly(text, &scenarios); err != nil {
			t.Fatal(file, ": ", err)
		}
		suite = append(suite, scenarios...)
	}
	return suite
}

func decodeStrictly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

func reset(t *testing.T, servers *servertest.Topology, policy json.RawMessage) {
	lines := []string{
		"CONFIG SET min-replicas-to-write 0 maxmemory 0 maxclients 1000 guard.policies {}", "FLUSHALL", "CONFIG RESETSTAT",
	}
	if policy != nil {
		lines = append(lines, `CONFIG SET guard.policies {"order:":`+strings.Join(strings.Fields(string(policy)), "")+"}")
	}
	for _, node := range servers.Primaries {
		for _, line := range lines {
			node.Expect(t, line, "OK")
		}
	}
}
