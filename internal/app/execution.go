package app

import (
	"context"
	"sync"
	"time"

	"poolmigrate/internal/engine"
	"poolmigrate/internal/notify"
	"poolmigrate/internal/progress"
)

// Execution is an engine that holds the lock of its run.
type Execution struct {
	*engine.Engine
	lock *runLock
	// notifier is nil without a webhook.
	notifier *notify.Notifier
}

// shareEvery is how often the status is read for others. The Lease takes it to the cluster when it is next renewed.
const shareEvery = time.Second

// Run keeps others informed while the engine runs, and gives up the Lease and the locks when it stops.
func (s *Execution) Run(ctx context.Context) progress.Result {
	var sharing sync.WaitGroup
	ended := make(chan struct{})
	if s.lock.publish != nil {
		sharing.Go(func() { s.share(ended) })
	}
	s.notifier.Started()
	result := s.Engine.Run(ctx)
	close(ended)
	sharing.Wait()
	s.notifier.Ended(result)
	s.lock.release(result)
	s.notifier.Close()
	return result
}

func (s *Execution) share(ended <-chan struct{}) {
	ticker := time.NewTicker(shareEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ended:
			s.lock.publish(progress.Publish(s.Status()))
			return
		case <-ticker.C:
			// Until the first pass, the status lacks even what earlier holders published.
			if status := s.Status(); status.Lanes != nil {
				published := progress.Publish(status)
				s.lock.publish(published)
				s.notifier.Observe(published)
			}
		}
	}
}
