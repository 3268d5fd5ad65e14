package link

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// The driver's read time-out covers a whole pipeline.
const longestPipeline = 512

// Before each further attempt of a command whose connection was dropped or turned away.
var retryPauses = []time.Duration{0, 10 * time.Millisecond, 50 * time.Millisecond, 250 * time.Millisecond}

// Late takes a reply that came after its caller had given up.
type Late func(*Link, Command, Reply)

// Call sends one command.
func (l *Link) Call(ctx context.Context, command Command) Reply { return l.CallThen(ctx, command, nil) }

// CallThen is Send for one command, with as little as can be around it.
func (l *Link) CallThen(ctx context.Context, command Command, late Late) Reply {
	bounded, isHeeded := l.bound(ctx)
	if !isHeeded || l.fault.Load() != nil || ctx.Err() != nil {
		return l.Send(ctx, []Command{command}, late)[0]
	}
	reply := transmitOne(bounded, l.client, command)
	if reply.Err != nil {
		return l.finish(ctx, bounded, l.client, []Command{command}, []Reply{reply})[0]
	}
	l.noteAnswer()
	return reply
}

// Send pipelines the commands, and returns a reply for each. Replies that come after it has given up
// go to late, if there is one.
func (l *Link) Send(ctx context.Context, commands []Command, late Late) []Reply {
	if len(commands) > longestPipeline {
		var replies []Reply
		for chunk := range slices.Chunk(commands, longestPipeline) {
			replies = append(replies, l.Send(ctx, chunk, late)...)
		}
		return replies
	}
	if fault := l.fault.Load(); fault != nil && ctx.Err() == nil {
		return failAll(commands, *fault)
	}
	return l.sendTo(ctx, l.client, commands, late)
}

// SendAndForget is for giving back what would lapse by itself anyway.
func (l *Link) SendAndForget(commands ...Command) {
	if len(commands) > 0 {
		l.Go(func() { l.Send(context.Background(), commands, nil) })
	}
}

// Repeat sends the commands each period, until stop, or until every reply is final.
func (l *Link) Repeat(commands []Command, period time.Duration, isFinal func(Reply) bool) (stop func()) {
	ctx, stop := context.WithCancel(l.Life)
	isOpen := func(reply Reply) bool { return isFinal == nil || !isFinal(reply) }
	go func() {
		for Sleep(ctx, period) && slices.ContainsFunc(l.Send(ctx, commands, nil), isOpen) {
		}
	}()
	return stop
}

func (l *Link) sendTo(ctx context.Context, client redis.UniversalClient, commands []Command, late Late) []Reply {
	switch {
	case len(commands) == 0:
		return nil
	case ctx.Err() != nil:
		return failAll(commands, ctx.Err())
	}
	bounded, isHeeded := l.bound(ctx)
	if !isHeeded {
		return l.sendAside(ctx, client, commands, late)
	}
	return l.finish(ctx, bounded, client, commands, transmit(bounded, client, commands))
}

// sendAside leaves the waiting to another goroutine, which is slower.
func (l *Link) sendAside(ctx context.Context, client redis.UniversalClient, commands []Command, late Late) []Reply {
	bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.Timeout)
	done, gone := make(chan []Reply), make(chan struct{})
	go func() {
		defer cancel()
		replies := l.finish(context.Background(), bounded, client, commands, transmit(bounded, client, commands))
		select {
		case done <- replies:
		case <-gone:
			for i := 0; late != nil && i < len(replies); i++ {
				late(l, commands[i], replies[i])
			}
		}
	}()
	defer close(gone)
	select {
	case replies := <-done:
		return replies
	case <-bounded.Done():
		l.suspect()
		return failAll(commands, classify(commands[0], errSilent))
	case <-ctx.Done():
		return failAll(commands, ctx.Err())
	}
}

// finish repeats the commands whose connection was dropped, and gives the driver's errors their kinds.
func (l *Link) finish(caller, ctx context.Context, client redis.UniversalClient, commands []Command, replies []Reply) []Reply {
	for _, pause := range retryPauses {
		var again []Command
		var indexes []int
		for i, reply := range replies {
			if reply.Err != nil && isDropped(reply.Err) && commands[i].isRepeatable() {
				again, indexes = append(again, commands[i]), append(indexes, i)
			}
		}
		if again == nil || !Sleep(ctx, pause) {
			break
		}
		for i, reply := range transmit(ctx, client, again) {
			if !again[i].mayBeOwnDoing(reply) {
				replies[indexes[i]] = reply
			}
		}
	}
	for i, reply := range replies {
		replies[i].Err = l.conclude(caller, commands[i], reply.Err)
	}
	return replies
}

func (l *Link) conclude(caller context.Context, command Command, err error) error {
	switch code := Code(err); {
	case err == nil:
		l.noteAnswer()
		return nil
	case code == "" && HasEnded(caller) != nil:
		return HasEnded(caller)
	case code == "MOVED" && l.cluster == nil:
		return fmt.Errorf("%w: this server is part of a cluster: use a *redis.ClusterClient", ErrConfig)
	// ERR may come from an older module, behind a connection that the pool has replaced without a word.
	case code == "" || code == "LOADING" || code == "CLUSTERDOWN" || code == "ERR":
		l.suspect()
	}
	return classify(command, err)
}

func (l *Link) noteAnswer() {
	if !l.hasAnswered.Load() {
		l.hasAnswered.Store(true)
	}
}

func transmitOne(ctx context.Context, client redis.UniversalClient, command Command) Reply {
	cmd := redis.NewCmd(ctx, command...)
	_ = client.Process(ctx, wrap(client, cmd)) // The command holds the error.
	return replyOf(cmd)
}

// transmit returns the driver's own errors.
func transmit(ctx context.Context, client redis.UniversalClient, commands []Command) []Reply {
	if len(commands) == 1 {
		return []Reply{transmitOne(ctx, client, commands[0])}
	}
	pipeline := client.Pipeline()
	cmds := make([]*redis.Cmd, len(commands))
	for i, command := range commands {
		cmds[i] = redis.NewCmd(ctx, command...)
		_ = pipeline.Process(ctx, wrap(client, cmds[i])) // It only queues.
	}
	_, err := pipeline.Exec(ctx)
	replies := make([]Reply, len(cmds))
	for i, cmd := range cmds {
		// A hook that fails a pipeline may leave its commands untouched, which is no success.
		if cmd.Err() == nil && cmd.Val() == nil {
			cmd.SetErr(err)
		}
		replies[i] = replyOf(cmd)
	}
	return replies
}

func replyOf(cmd *redis.Cmd) Reply {
	value, err := cmd.Result()
	// Not errors.Is: Sentinel's "no such primary" wraps it.
	if err == redis.Nil {
		return Reply{}
	}
	return Reply{value, err}
}

func failAll(commands []Command, err error) []Reply {
	return slices.Repeat([]Reply{{Err: err}}, len(commands))
}
