package scenarios

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
	"github.com/redis/go-redis/v9"
)

// world is one scenario under way.
type world struct {
	t       *testing.T
	servers *servertest.Topology // nil in memory
	driver  redis.UniversalOptions
	db      *database

	caches     map[string]opened
	saved      map[string]string
	background map[string]*task
	locks      sync.Map
}

type task struct {
	cancel  context.CancelFunc
	ended   sync.WaitGroup
	results [][]string
}

func play(t *testing.T, servers *servertest.Topology, driver redis.UniversalOptions, s scenario, steps []step) {
	if servers != nil {
		reset(t, servers, s.Policy)
	}
	rows := "1..3"
	if s.Rows != nil {
		rows = *s.Rows
	}
	w := &world{
		t: t, servers: servers, driver: driver, db: newDatabase(expand(rows)),
		caches: map[string]opened{}, saved: map[string]string{}, background: map[string]*task{},
	}
	defer func() {
		for _, task := range w.background {
			task.cancel()
			task.ended.Wait()
		}
	}()
	w.run(steps)
}

func (w *world) run(steps []step) {
	for _, s := range steps {
		for range s.Repeat {
			w.run(s.Steps)
		}
		if s.Start != "" {
			w.background[s.Start] = w.start(s)
		} else if s.Repeat == 0 {
			w.runChecked(s)
		}
	}
}

func (w *world) runChecked(s step) {
	deadline := time.Now().Add(servertest.Patience)
	for attempt := 0; ; attempt++ {
		var results []string
		if s.Times > 0 {
			results = w.start(s).join()
		} else {
			results = w.do(w.t.Context(), s, attempt)
		}
		if words := strings.Fields(strings.Join(results, " ")); s.Pick != nil && *s.Pick < len(words) {
			results = []string{words[*s.Pick]}
		}
		complaint := s.judge(results)
		if complaint == "" {
			w.saved[s.Save] = strings.Join(results, ", ")
			return
		}
		if !s.Eventually || time.Now().After(deadline) {
			w.t.Fatalf("%s: got %.500q, %s", s.Do, strings.Join(results, ", "), complaint)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (s step) judge(results []string) string {
	whole := strings.Join(results, ", ")
	number, err := strconv.Atoi(whole)
	switch {
	case s.Is != nil && misfit(*s.Is)(whole):
		return "want " + *s.Is
	case s.All != nil && (len(results) == 0 || slices.ContainsFunc(results, misfit(*s.All))):
		return "want all " + *s.All
	case s.Is == nil && s.All == nil && slices.ContainsFunc(results, func(it string) bool { return strings.HasPrefix(it, "ERROR") }):
		return "want no error"
	case s.Min != nil && (err != nil || number < *s.Min):
		return fmt.Sprint("want at least ", *s.Min)
	case s.Max != nil && (err != nil || number > *s.Max):
		return fmt.Sprint("want at most ", *s.Max)
	}
	return ""
}

func misfit(pattern string) func(string) bool {
	whole := regexp.MustCompile(`(?s)^(?:` + pattern + `)$`)
	return func(text string) bool { return !whole.MatchString(text) }
}

// watched tells when a call is about to wait, which it cannot do without asking for Done.
type watched struct {
	context.Context
	waits func()
}

func (w watched) Done() <-chan struct{} {
	w.waits()
	return w.Context.Done()
}

func (w *world) start(s step) *task {
	ctx, cancel := context.WithCancel(w.t.Context())
	started := &task{cancel: cancel, results: make([][]string, max(s.Times, 1))}
	var begun sync.WaitGroup
	for n := range started.results {
		begun.Add(1)
		hasBegun := sync.OnceFunc(begun.Done)
		started.ended.Go(func() {
			defer hasBegun()
			// It waits only for its socket, and so never asks for Done.
			if strings.HasPrefix(s.Do, "throttle ") {
				hasBegun()
			}
			started.results[n] = w.do(watched{ctx, hasBegun}, s, n)
		})
	}
	begun.Wait()
	return started
}

func (t *task) join() []string {
	t.ended.Wait()
	return slices.Concat(t.results...)
}

func (w *world) do(ctx context.Context, s step, n int) []string {
	line := variable.ReplaceAllStringFunc(s.Do, func(name string) string {
		if name == "$n" {
			return strconv.Itoa(n)
		}
		return w.saved[name[1:]]
	})
	words := expand(line)
	if results, isKnown := w.act(words[0], words[1:]); isKnown {
		return results
	}
	results, err := w.call(ctx, s, words[0], words[1:])
	if err != nil {
		return []string{"ERROR " + kindOf(err) + ": " + err.Error()}
	}
	return results
}

var variable = regexp.MustCompile(`\$[a-z]+`)

func kindOf(err error) string {
	kinds := []struct {
		err  error
		name string
	}{
		{redisguard.ErrLoad, "load"}, {redisguard.ErrUnavailable, "unavailable"}, {redisguard.ErrConfig, "config"},
		{redisguard.ErrLockLost, "lock"}, {redisguard.ErrRejected, "rejected"},
	}
	for _, kind := range kinds {
		if errors.Is(err, kind.err) {
			return kind.name
		}
	}
	return "other"
}

func expand(line string) (words []string) {
	for word := range strings.FieldsSeq(line) {
		var first, last int
		if _, err := fmt.Sscanf(word, "%d..%d", &first, &last); err != nil {
			words = append(words, word)
			continue
		}
		for n := first; n <= last; n++ {
			words = append(words, strconv.Itoa(n))
		}
	}
	return words
}

func number(word string) int64 {
	n, err := strconv.ParseInt(word, 10, 64)
	if err != nil {
		panic(err)
	}
	return n
}

func one(result any) []string { return []string{fmt.Sprint(result)} }

var ok = one("OK")

// act runs the verbs that do not call the client.
func (w *world) act(verb string, words []string) (results []string, isKnown bool) {
	line := strings.Join(words, " ")
	switch verb {
	case "redis":
		return one(w.servers.Routed(line)), true
	case "replica":
		return one(w.servers.Replica.Call(line)), true
	case "down_after":
		return one(w.servers.Sentinel.Call("SENTINEL SET " + servertest.Service + " down-after-milliseconds " + line)), true
	case "each":
		return w.servers.Each(line), true
	case "info":
		return one(w.servers.Info(line)), true
	case "sent":
		return one(w.servers.Sent(line)), true
	case "time":
		clock := strings.Fields(w.servers.Primaries[0].Call("TIME"))
		return one(number(clock[0])*1000 + number(clock[1])/1000), true
	case "kill":
		w.servers.Kill()
	case "kill_second":
		w.servers.Primaries[1].Kill()
	case "restart":
		w.servers.Restart(w.t)
	case "failover":
		w.servers.Failover(w.t)
	case "start_moving":
		w.servers.StartMoving(w.t, line)
	case "finish_moving":
		w.servers.FinishMoving(w.t, line)
	case "join":
		return w.background[line].join(), true
	case "cancel":
		w.background[line].cancel()
		w.background[line].join()
	case "sleep":
		time.Sleep(millis(number(line)).duration())
	default:
		return w.db.act(verb, words)
	}
	return ok, true
}
