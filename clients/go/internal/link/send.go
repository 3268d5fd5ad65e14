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

// once stops the driver's own retries, which would repeat a time-out or a refused write for seconds.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// Call sends one command.
func (l *Link) Call(ctx context.Context, command Command) Reply {
	return l.Send(ctx, []Command{command}, nil)[0]
}

// Send pipelines the commands, and returns a reply for each. Replies that come after it has given up
// go to late, if there is one.
func (l *Link) Send(ctx context.Context, commands []Command, late func(Command, Reply)) []Reply {
	if len(commands) > longestPipeline {
		var replies []Reply
		for chunk := range slices.Chunk(commands, longestPipeline) {
			replies = append(replies, l.Send(ctx, chunk, late)...)
		}
		return replies
	}
	if l.IsDown() && ctx.Err() == nil {
		return failAll(commands, errDown)
	}
	return l.sendTo(ctx, l.client, commands, late)
}

// SendAndForget is for giving back what would lapse by itself anyway.
func (l *Link) SendAndForget(commands ...Command) {
	if len(commands) > 0 {
		l.Go(func() { l.Send(context.Background(), commands, nil) })
	}
}

func (l *Link) sendTo(ctx context.Context, client redis.UniversalClient, commands []Command, late func(Command, Reply)) []Reply {
	if len(commands) == 0 {
		return nil
	}
	if ctx.Err() == nil {
		// The driver does not interrupt a read for a context, so another goroutine waits for it.
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.Timeout)
		done, gone := make(chan []Reply), make(chan struct{})
		go func() {
			defer cancel()
			replies := l.exchange(bounded, client, commands)
			select {
			case done <- replies:
			case <-gone:
				for i := 0; late != nil && i < len(replies); i++ {
					late(commands[i], replies[i])
				}
			}
		}()
		select {
		case replies := <-done:
			return replies
		case <-bounded.Done():
			close(gone)
			l.suspect()
			return failAll(commands, errSilent)
		case <-ctx.Done():
			close(gone)
		}
	}
	return slices.Repeat([]Reply{{Err: ctx.Err()}}, len(commands))
}

func (l *Link) exchange(ctx context.Context, client redis.UniversalClient, commands []Command) []Reply {
	replies := transmit(ctx, client, commands)
	for _, pause := range retryPauses {
		var again []Command
		var places []int
		for i, reply := range replies {
			if reply.Err != nil && isDropped(reply.Err) && commands[i].isRepeatable() {
				again, places = append(again, commands[i]), append(places, i)
			}
		}
		if again == nil || !Sleep(ctx, pause) {
			break
		}
		for i, reply := range transmit(ctx, client, again) {
			replies[places[i]] = reply
		}
	}
	for i := range replies {
		l.conclude(commands[i], &replies[i])
	}
	return replies
}

func (l *Link) conclude(command Command, reply *Reply) {
	if reply.Err == nil {
		if !l.hasAnswered.Load() {
			l.hasAnswered.Store(true)
		}
		return
	}
	switch Code(reply.Err) {
	case "", "LOADING", "CLUSTERDOWN":
		l.suspect()
	case "MOVED":
		if l.cluster == nil {
			reply.Err = fmt.Errorf("%w: this server is part of a cluster: use a *redis.ClusterClient", ErrConfig)
			return
		}
	}
	reply.Err = classify(command, reply.Err)
}

// transmit returns the driver's own errors.
func transmit(ctx context.Context, client redis.UniversalClient, commands []Command) []Reply {
	if len(commands) == 1 {
		cmd := redis.NewCmd(ctx, commands[0]...)
		_ = client.Process(ctx, once{cmd}) // The command holds the error.
		return []Reply{replyOf(cmd)}
	}
	pipeline := client.Pipeline()
	cmds := make([]*redis.Cmd, len(commands))
	for i, command := range commands {
		cmds[i] = redis.NewCmd(ctx, command...)
		_ = pipeline.Process(ctx, once{cmds[i]}) // It only queues.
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

func failAll(commands []Command, cause error) []Reply {
	replies := make([]Reply, len(commands))
	for i, command := range commands {
		replies[i].Err = classify(command, cause)
	}
	return replies
}
