package live

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/internal/cluster"
)

const (
	urlCheckLimit     = 10 * time.Second
	commandCheckLimit = 30 * time.Second
	// Events are fetched one object at a time, so only for the first few.
	mostEventObjects, mostEvents = 4, 8
)

func probe(ctx context.Context, check string) cluster.Result {
	run := probeCommand
	check = strings.TrimSpace(check)
	if lower := strings.ToLower(check); strings.HasPrefix(lower, "http://") || strings.HasPrefix(lower, "https://") {
		run = probeURL
	}
	if err := run(ctx, check); err != nil {
		return cluster.Result{Fault: cluster.Invalid, Message: withoutURL(err).Error()}
	}
	return cluster.Result{}
}

func probeURL(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	// A kept connection would go on testing the one pod behind it.
	request.Close = true
	request.Header.Set("User-Agent", userAgent)
	response, err := (&http.Client{Timeout: urlCheckLimit}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return nil
}

func probeCommand(ctx context.Context, command string) error {
	output, err := runQuietly(ctx, commandCheckLimit, nil, shell[0], shell[1], command)
	if said := lastWords(output); err != nil && said != "" {
		return fmt.Errorf("%w: %s", err, said)
	}
	return err
}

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
