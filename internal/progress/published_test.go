package progress

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"poolmigrate/internal/waiting"
)

func TestTheStatusOfAnyClusterFitsAnAnnotation(t *testing.T) {
	// JSON takes six bytes for each of these.
	text, name := strings.Repeat("<", 5000), strings.Repeat("n", 253)
	wait := waiting.Wait{Object: name, Reason: text, Fix: text, Level: waiting.Blocked}
	s := &Status{Result: &Result{Message: text}, Lanes: make([]Lane, 1), Pools: []PoolStatus{{Name: name}}}
	for range nodesPublished - 1 {
		s.Pools[0].Nodes = append(s.Pools[0].Nodes, NodeStatus{Name: name[:63], Zone: name[:30]})
	}
	for range 5000 {
		event := Event{Type: EventStalled, Object: name, Message: text}
		s.Events, s.Notable = append(s.Events, event), append(s.Notable, event)
		s.Down, s.Lanes[0].Waits = append(s.Down, wait), append(s.Lanes[0].Waits, wait)
		s.Workloads = append(s.Workloads, WorkloadStatus{WorkloadRecord: WorkloadRecord{Namespace: name[:63], Kind: name[:63], Name: name}, Wait: &wait})
	}
	s.Workloads[4000].DownSince, s.Time = time.Unix(1, 0), time.Unix(9, 0)
	published := Publish(s)
	if encoded, err := json.Marshal(published); err != nil || len(encoded) > MaxPublished {
		t.Errorf("it takes %d bytes: %v", len(encoded), err)
	}
	if published.Workloads[0].DownSince.IsZero() || published.Omitted != 5000-workloadsPublished {
		t.Errorf("%d were left out, and the first is %+v", published.Omitted, published.Workloads[0])
	}
}

func TestAStoredStatusIsReadWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/status.json")
	if err != nil {
		t.Fatal(err)
	}
	again, err := json.MarshalIndent(LatestPublished("damaged", string(stored), `{"time":"2020-01-01T00:00:00Z"}`), "", "  ")
	if err != nil || !bytes.Equal(again, bytes.TrimSpace(stored)) {
		t.Errorf("%v\n%s", err, again)
	}
}
