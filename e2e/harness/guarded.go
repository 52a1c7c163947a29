package harness

import "sync"

// guarded is a value that goroutines share. A map or slice that get returns must not be written in place afterwards.
type guarded[T any] struct {
	mu    sync.Mutex
	value T
}

func (g *guarded[T]) update(edit func(*T)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	edit(&g.value)
}

func (g *guarded[T]) set(value T) { g.update(func(held *T) { *held = value }) }

func (g *guarded[T]) get() (value T) {
	g.update(func(held *T) { value = *held })
	return value
}
