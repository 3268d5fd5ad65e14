package link

import (
	"context"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const mostRedirections = 5

// CallApart runs a command that may block for wait on a connection of its own, which is none of the
// WaitingConnections. It ends only with the link.
func (l *Link) CallApart(key string, wait time.Duration, command Command) Reply {
	ctx, cancel := context.WithTimeout(l.Life, wait+l.Timeout)
	defer cancel()
	reply := l.blockApart(ctx, key, command)
	// A server or a proxy may have closed the connection while it was idle.
	if isDropped(reply.Err) && ctx.Err() == nil {
		reply = l.blockApart(ctx, key, command)
	}
	if reply.Err != nil {
		reply.Err = classify(command, reply.Err)
	}
	return reply
}

func (l *Link) blockApart(ctx context.Context, key string, command Command) Reply {
	node, err := l.nodeFor(ctx, key)
	if err != nil {
		return Reply{Err: err}
	}
	w := l.takeApart(key, node)
	keep := context.AfterFunc(ctx, w.close)
	reply := transmitOne(ctx, w.client, command)
	if !keep() || reply.Err != nil || !l.shelveApart(key, w) {
		w.close()
	}
	return l.followRedirections(ctx, node, command, reply)
}

func (l *Link) followRedirections(ctx context.Context, node *redis.Client, command Command, reply Reply) Reply {
	for range mostRedirections {
		if code := Code(reply.Err); l.cluster == nil || code != "MOVED" && code != "ASK" {
			break
		}
		reply = l.redirect(ctx, node, command, reply.Err)
	}
	return reply
}

// redirect uses a connection once: a slot soon stops moving, and the driver then learns where it is.
func (l *Link) redirect(ctx context.Context, origin *redis.Client, command Command, redirection error) Reply {
	text := serverText(redirection)
	options := privateOptions(origin.Options(), 1)
	options.Addr = text[strings.LastIndexByte(text, ' ')+1:]
	if colon := strings.LastIndexByte(options.Addr, ':'); colon >= 0 {
		host := strings.Trim(options.Addr[:colon], "[]")
		if host == "" {
			host, _, _ = net.SplitHostPort(origin.NodeAddress()) // A bad one fails when it is dialled.
		}
		options.Addr = net.JoinHostPort(host, options.Addr[colon+1:])
	}
	// The application's own factory may map addresses, or know each node's password.
	w := waiter{client: l.cluster.Options().NewClient(options)}
	defer w.close()
	defer context.AfterFunc(ctx, w.close)()
	if Code(redirection) == "ASK" {
		return transmit(ctx, w.client, []Command{{"ASKING"}, command})[1]
	}
	l.cluster.ReloadState(ctx)
	return transmitOne(ctx, w.client, command)
}

// takeApart reuses no connection of an earlier epoch: it may lead to a primary that Sentinel has replaced.
func (l *Link) takeApart(key string, node *redis.Client) waiter {
	epoch := l.Epoch.Load()
	l.mu.Lock()
	w, isKept := l.apart[key]
	delete(l.apart, key)
	l.mu.Unlock()
	if isKept && w.node == node && w.epoch == epoch {
		return w
	}
	if isKept {
		w.close()
	}
	return newWaiter(node, epoch)
}

// shelveApart keeps one connection for each key.
func (l *Link) shelveApart(key string, w waiter) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, isTaken := l.apart[key]; isTaken || l.isClosed {
		return false
	}
	l.apart[key] = w
	return true
}
