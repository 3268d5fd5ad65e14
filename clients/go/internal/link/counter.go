package link

import (
	"sync"
	"sync/atomic"
)

// Counter counts events, and wakes whoever waits for the next.
type Counter struct {
	count atomic.Uint64
	mu    sync.Mutex
	next  chan struct{}
}

// Load returns the count.
func (c *Counter) Load() uint64 { return c.count.Load() }

// Add counts one event.
func (c *Counter) Add() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count.Add(1)
	if c.next != nil {
		close(c.next)
		c.next = nil
	}
}

// Next returns the count, and a channel that the next event closes.
func (c *Counter) Next() (uint64, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == nil {
		c.next = make(chan struct{})
	}
	return c.count.Load(), c.next
}
