package simulation

import (
	"encoding/json"
	"sync"
	"testing"

	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
)

// This is the test of the engine that `make race` runs. The second goroutine does what the screen does.
func TestARunIsWatchedAndPausedFromAnotherGoroutine(t *testing.T) {
	t.Parallel()
	r, floors := scenarioNamed(t, "recreate").stage(t, 1)
	var screen sync.WaitGroup
	looks, looked := make(chan *engine.Engine), 0
	screen.Go(func() {
		for e := range looks {
			// Encoding reads all of the status, while the loop goes on.
			if _, err := json.Marshal(e.Status()); err != nil {
				t.Error(err)
			}
			e.Send(engine.Pause{})
			e.Send(engine.Continue{})
			looked++
		}
	})
	r.onEvent = func(e progress.Event) {
		if e.Type == progress.EventStepStarted || e.Type == progress.EventEvicted {
			looks <- r.engine
		}
	}
	result := r.run()
	close(looks)
	screen.Wait()
	r.expect(result, progress.Done)
	r.expectEnd(false)
	if r.expectFloors(floors); looked < 20 {
		t.Errorf("the status was read only %d times", looked)
	}
}
