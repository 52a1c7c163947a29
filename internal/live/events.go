package live

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/internal/cluster"
)

// Events are fetched one object at a time, so only for the first few.
const mostEventObjects, mostEvents = 4, 8

func (c *Client) readEvents(ctx context.Context, action *cluster.ReadEvents) cluster.Result {
	ctx, cancel := context.WithTimeout(ctx, kubeCallLimit)
	defer cancel()
	var events []corev1.Event
	for _, uid := range action.Objects[:min(len(action.Objects), mostEventObjects)] {
		list, err := c.kube.CoreV1().Events(action.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(uid)})
		if err != nil {
			return kubeResult(err)
		}
		events = append(events, list.Items...)
	}
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return lastSeen(&a).Compare(lastSeen(&b)) })
	var result cluster.Result
	for _, event := range events[max(len(events)-mostEvents, 0):] {
		result.Events = append(result.Events, fmt.Sprintf("%s: %s", event.Reason, strings.TrimSpace(event.Message)))
	}
	return result
}

// lastSeen allows for both generations of event, which fill different fields.
func lastSeen(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
}
