package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"
)

// The kinds of failure. The public package documents them.
var (
	ErrUnavailable   = errors.New("redisguard: Redis is unavailable")
	ErrRejected      = errors.New("redisguard: Redis rejected the command")
	ErrModuleMissing = errors.New("redisguard: the server has not loaded the guard module (libredis_guard.so)")
	ErrModuleTooOld  = errors.New("upgrade the module first")
	ErrConfig        = errors.New("redisguard: bad setting or argument")
)

var errSilent = errors.New("no reply in time")

// classify sorts failures into outages, which reads ride out, and mistakes, which they report.
func classify(command Command, cause error) error {
	kind, text := ErrRejected, strings.ToUpper(serverText(cause))
	switch Code(cause) {
	case "":
		if _, ok := errors.AsType[*tls.CertificateVerificationError](cause); !ok {
			kind = ErrUnavailable
		}
		// It must not pass for the end of the caller's own context.
		if errors.Is(cause, context.DeadlineExceeded) || errors.Is(cause, context.Canceled) {
			cause = errSilent
		}
	case "READONLY", "NOREPLICAS", "MISCONF", "LOADING", "CLUSTERDOWN", "MASTERDOWN", "BUSY", "TRYAGAIN",
		"UNBLOCKED", "MOVED", "ASK":
		kind = ErrUnavailable
	case "ERR":
		switch {
		case isFull(cause):
			kind = ErrUnavailable
		case strings.HasPrefix(text, "ERR UNKNOWN COMMAND 'GUARD."):
			return ErrModuleMissing
		}
	}
	return fmt.Errorf("%w: %s: %w", kind, command, cause)
}

// Code returns the first word of the server's error reply, or "" if the failure was none.
func Code(err error) string {
	code, _, _ := strings.Cut(serverText(err), " ")
	return code
}

func serverText(err error) string {
	if err == nil {
		return ""
	}
	if reply, ok := errors.AsType[redis.Error](err); ok && !errors.Is(err, redis.Nil) {
		return reply.Error()
	}
	return ""
}

// IsWriteRefusal reports whether the server still answers reads.
func IsWriteRefusal(err error) bool {
	code := Code(err)
	return code == "READONLY" || code == "NOREPLICAS" || code == "MISCONF"
}

func isFull(err error) bool { return strings.HasPrefix(serverText(err), "ERR max number of clients") }

// isDropped reports whether another of the pool's connections may well work.
func isDropped(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || isFull(err)
}
