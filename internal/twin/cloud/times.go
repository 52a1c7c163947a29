package cloud

import "time"

// Times say how long operations take.
type Times struct {
	Create, Delete, Resize time.Duration
	// DeleteVM is how long a VM that its instance group deletes keeps its quota and its node.
	DeleteVM time.Duration
	// Setting is a change that replaces no node.
	Setting time.Duration
	// RollNode is the replacement of one node, not counting its drain.
	RollNode time.Duration
	// LateFailure and Stockout are how long a create or a resize runs before it fails.
	LateFailure, Stockout time.Duration
	// Retry is how long an instance group waits before it tries again to create a VM.
	Retry time.Duration
	// Hosts is any change to a node group. IdleHost is how long its autoscaler leaves a host empty.
	Hosts, IdleHost time.Duration
}

// UsualTimes are what GKE's users commonly report.
func UsualTimes() Times {
	return Times{
		Create: 90 * time.Second, Delete: 4 * time.Minute, Resize: 75 * time.Second, DeleteVM: 45 * time.Second, Setting: 10 * time.Second,
		RollNode: 3 * time.Minute, LateFailure: 40 * time.Second, Stockout: 35 * time.Minute, Retry: 4 * time.Minute,
		Hosts: time.Minute, IdleHost: 20 * time.Minute,
	}
}

// UniformTimes makes every operation take the same time, for tests. Idle hosts stay as long as usual.
func UniformTimes(d time.Duration) Times {
	return Times{d, d, d, d, d, d, d, d, d, d, UsualTimes().IdleHost}
}

// Scaled multiplies every time.
func (t Times) Scaled(factor float64) Times {
	for _, d := range []*time.Duration{&t.Create, &t.Delete, &t.Resize, &t.DeleteVM, &t.Setting, &t.RollNode, &t.LateFailure, &t.Stockout, &t.Retry, &t.Hosts, &t.IdleHost} {
		*d = time.Duration(float64(*d) * factor)
	}
	return t
}
