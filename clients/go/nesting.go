package redisguard

import (
	"context"
	"sync/atomic"
)

// frame travels in a loader's context, and says what that loader holds, so that a read inside it does
// not wait for itself.
type frame struct {
	guard         *Guard
	keys          map[string]bool
	hasOutageTurn bool
	outer         *frame
	// A goroutine may keep the context after the loader has returned.
	hasEnded atomic.Bool
}

type frameKey struct{}

func frameOf(ctx context.Context) *frame {
	innermost, _ := ctx.Value(frameKey{}).(*frame)
	return innermost
}

func (f *frame) enter(ctx context.Context) (inner context.Context, leave func()) {
	return context.WithValue(ctx, frameKey{}, f), func() { f.hasEnded.Store(true) }
}

func (f *frame) holdsKey(guard *Guard, key string) bool {
	return f.search(guard, func(f *frame) bool { return f.keys[key] })
}

func (f *frame) holdsOutageTurn(guard *Guard) bool {
	return f.search(guard, func(f *frame) bool { return f.hasOutageTurn })
}

func (f *frame) search(guard *Guard, test func(*frame) bool) bool {
	for ; f != nil; f = f.outer {
		if f.guard == guard && !f.hasEnded.Load() && test(f) {
			return true
		}
	}
	return false
}
