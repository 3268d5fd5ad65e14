package languages

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"example.com/redisguard/internal/servertest"
)

var (
	languages = []string{"RUST", "JAVA", "PYTHON", "NODE", "GO"}
	check     = servertest.Check
)

// reader is one language's process.
type reader struct {
	t        *testing.T
	language string
	process  *os.Process
	input    io.Writer
	output   chan string
}

// startReader runs the shell command in $READER_<language>, which the make target sets.
func startReader(t *testing.T, language string, servers *servertest.Topology) *reader {
	script := os.Getenv("READER_" + language)
	if script == "" {
		t.Fatalf("READER_%s is not set: run make test-languages", language)
	}
	command := exec.Command("sh", "-c", "exec "+script+" "+servers.Kind+" "+servers.Primaries[0].Address)
	command.Stderr, command.SysProcAttr = t.Output(), servertest.DyingWithParent()
	input, err := command.StdinPipe()
	check(t, err)
	output, err := command.StdoutPipe()
	check(t, err)
	check(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill() // It may have failed already.
		_ = command.Wait()         // It reports the kill.
	})
	// No input gets more than two lines.
	r := &reader{t, language, command.Process, input, make(chan string, 2)}
	go func() {
		defer close(r.output)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			r.output <- lines.Text()
		}
	}()
	return r
}

func (r *reader) send(line string) {
	r.t.Helper()
	if _, err := fmt.Fprintln(r.input, line); err != nil {
		r.t.Fatalf("%s: %v", r.language, err)
	}
}

// expect compares a row as JSON, however it is spaced or escaped.
func (r *reader) expect(about, want string) {
	r.t.Helper()
	got := "no answer"
	select {
	case got = <-r.output:
	case <-time.After(servertest.Patience):
	}
	if canonical(got) != canonical(want) {
		r.t.Fatalf("%s, %s: got %q, want %q", r.language, about, got, want)
	}
}

func canonical(line string) string {
	status, text, _ := strings.Cut(line, " ")
	var row any
	if json.Unmarshal([]byte(text), &row) != nil {
		return line
	}
	return fmt.Sprintf("%s %#v", status, row)
}
