package link

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const holdersConnections = 8

// CallAsHolder is for a held lock, which must not depend on what the application does with its pool.
func (l *Link) CallAsHolder(ctx context.Context, command Command) Reply {
	reply := l.callOwn(ctx, command)
	if reply.Err == nil {
		return reply
	}
	failed := Reply{Err: l.conclude(ctx, command, reply.Err)}
	if Code(reply.Err) != "" && !isFull(reply.Err) {
		return failed
	}
	// At maxclients, say, the application's connections still work.
	if reply = l.Call(ctx, command); command.mayBeOwnDoing(reply) {
		return failed
	}
	return reply
}

func (l *Link) callOwn(ctx context.Context, command Command) Reply {
	ctx, cancel := context.WithTimeout(ctx, l.Timeout)
	defer cancel()
	key, _ := command[1].(string)
	node, err := l.nodeFor(ctx, key)
	if err != nil {
		return Reply{Err: err}
	}
	client := l.holdersClient(node)
	if client == nil {
		return l.Call(ctx, command)
	}
	return l.followRedirections(ctx, node, command, transmitOne(ctx, client, command))
}

// holdersClient is nil once the link is closed. It reuses none of an earlier epoch, which may lead to a
// primary that Sentinel has replaced.
func (l *Link) holdersClient(node *redis.Client) *redis.Client {
	address, epoch := node.Options().Addr, l.Epoch.Load()
	l.mu.Lock()
	defer l.mu.Unlock()
	known, isKnown := l.holders[address]
	if l.isClosed || isKnown && (known.epoch == epoch || !isFailover(node)) {
		return known.client
	}
	if isKnown {
		time.AfterFunc(l.Timeout, known.close)
	}
	l.holders[address] = waiter{redis.NewClient(privateOptions(node.Options(), holdersConnections)), node, epoch}
	return l.holders[address].client
}
