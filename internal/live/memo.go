package live

import (
	"sync"

	"golang.org/x/sync/singleflight"
)

// memo keeps answers that are not expected to change while the process lives. It keeps no error.
type memo[T any] struct {
	known  sync.Map
	asking singleflight.Group
}

func (m *memo[T]) set(key string, answer T) { m.known.Store(key, answer) }

func (m *memo[T]) get(key string, ask func() (T, error)) (T, error) {
	answer, err, _ := m.asking.Do(key, func() (any, error) {
		if answer, known := m.known.Load(key); known {
			return answer, nil
		}
		answer, err := ask()
		if err == nil {
			m.set(key, answer)
		}
		return answer, err
	})
	return answer.(T), err
}
