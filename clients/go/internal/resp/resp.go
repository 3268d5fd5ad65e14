// Package resp reads and writes Redis's protocol, where the driver has no public way to: on a connection
// that is read all the time, and in the stand-in for a server.
package resp

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
)

// The server's own limit on a string.
const longest = 512 << 20

// Error is an error reply. It is a redis.Error.
type Error string

func (e Error) Error() string { return string(e) }

// RedisError marks it for the driver.
func (Error) RedisError() {}

// Push is a message that answers no command.
type Push []any

// Read returns nil, a string, an int64, an Error, a Push or a []any. A map is its keys and values in turn.
func Read(r *bufio.Reader) (any, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return nil, err
	} else if len(line) < 3 {
		return nil, fmt.Errorf("a line of %d bytes is no RESP", len(line))
	}
	kind, text := line[0], line[1:len(line)-2]
	switch kind {
	case '_':
		return nil, nil
	case '+', ',', '#', '(':
		return text, nil
	case '-':
		return Error(text), nil
	case ':':
		return strconv.ParseInt(text, 10, 64)
	}
	length, err := strconv.Atoi(text)
	switch {
	case err != nil || length > longest:
	case length < 0:
		return nil, nil
	case kind == '$' || kind == '=':
		data := make([]byte, length+2)
		_, err := io.ReadFull(r, data)
		return string(data[:length]), err
	case kind == '*' || kind == '~':
		return readItems(r, length)
	case kind == '%':
		return readItems(r, 2*length)
	case kind == '>':
		items, err := readItems(r, length)
		return Push(items), err
	}
	return nil, fmt.Errorf("a line that begins with %q is no RESP that this client reads", kind)
}

func readItems(r *bufio.Reader, count int) ([]any, error) {
	items := make([]any, 0, min(count, 16))
	for range count {
		item, err := Read(r)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// Append writes nil, a string, an int, an int64, an Error, or a []any of those.
func Append(to []byte, value any) []byte {
	header := func(kind byte, n int64) []byte { return append(strconv.AppendInt(append(to, kind), n, 10), "\r\n"...) }
	switch it := value.(type) {
	case nil:
		return header('$', -1)
	case string:
		return append(append(header('$', int64(len(it))), it...), "\r\n"...)
	case int:
		return header(':', int64(it))
	case int64:
		return header(':', it)
	case Error:
		return fmt.Appendf(to, "-%s\r\n", string(it))
	}
	items := value.([]any)
	to = header('*', int64(len(items)))
	for _, item := range items {
		to = Append(to, item)
	}
	return to
}
