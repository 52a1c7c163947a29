package simulation

import (
	"testing"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

func TestARefusalThatComesAndGoesIsNoProgress(t *testing.T) {
	b := withWeb(t)
	w := b.StatefulSet(twin.App{Name: "kafka", Replicas: 3})
	r := newRig(t, b, toN2)
	r.once(progress.EventStepStarted, "create-final", func() { r.RefuseEvictions(w, -1, cluster.WebhookDenied, "no") })
	r.expect(r.run(), progress.Stopped, "no progress")
}

func TestScalingIsNoProgress(t *testing.T) {
	b := withWeb(t)
	busy := b.Deployment(twin.App{Name: "busy", Replicas: 3})
	b.Deployment(twin.App{Name: "shut", Replicas: 2, MinAvailable: "100%"})
	r := newRig(t, b, toN2)
	n := 0
	var scale func()
	scale = func() { n++; r.Scale(busy, 3+n%2); r.After(4*time.Minute, scale) }
	r.After(time.Minute, scale)
	r.expect(r.run(), progress.Stopped, "no progress")
}

func TestAFinishedPoolsWorkloadHoldsNoOtherPoolUp(t *testing.T) {
	b := withWeb(t)
	b.Pool(twin.Pool{Name: "api", Labels: map[string]string{"is": "api"}})
	a := b.Deployment(twin.App{Name: "a", Replicas: 3, On: "web"})
	b.Deployment(twin.App{Name: "b", Replicas: 3, Selector: map[string]string{"is": "api"}})
	r := newRig(t, b, "maxMoving: 1\nnodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: 1}\npools: [{name: web, set: {config: {spot: true}}}, {name: api, set: {config: {spot: true}}}]")
	r.once(progress.EventStepDone, "verify", func() { r.Crash(r.Workload(a.ID()).Pods[0]) })
	r.expect(r.run(), progress.Done)
}
