package memory

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// forever leaves room for sums.
const forever = math.MaxInt64 / 4

// call is a command's arguments, and its time. All times are milliseconds.
type call struct {
	words []string
	now   int64
}

func (c call) key() string { return c.words[0] }

// millis is the duration at that place, if there is one.
func (c call) millis(index int, usual int64) int64 {
	if index >= len(c.words) || !strings.HasSuffix(c.words[index], "ms") {
		return usual
	}
	return numberOf(c.words[index])
}

func (c call) has(keyword string) bool { return slices.Contains(c.words[1:], keyword) }

// cut returns the call up to a keyword, and the words after it, which so cannot pass for keywords.
func (c call) cut(keyword string) (before call, after []string) {
	if i := slices.Index(c.words[1:], keyword); i >= 0 {
		return call{c.words[:i+1], c.now}, c.words[i+2:]
	}
	return c, nil
}

// without leaves out words that follow the key.
func (c call) without(count int) call {
	return call{slices.Concat(c.words[:1], c.words[1+count:]), c.now}
}

func (c call) text(keyword string) string {
	if _, after := c.cut(keyword); len(after) > 0 {
		return after[0]
	}
	return ""
}

func (c call) number(keyword string, usual int64) int64 {
	if !c.has(keyword) {
		return usual
	}
	return numberOf(c.text(keyword))
}

func numberOf(word string) int64 {
	if word == "FOREVER" {
		return forever
	}
	n, _ := strconv.ParseInt(strings.TrimSuffix(word, "ms"), 10, 64) // The client sends no other.
	return n
}
