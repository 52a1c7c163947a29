package notify

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"poolmigrate/internal/progress"
)

// exchange has a notifier start, observe and end, and returns what a webhook received and the warnings.
func exchange(t *testing.T, answer http.HandlerFunc, statuses ...*progress.Published) (texts, warnings []string) {
	received := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message struct{ Text string }
		if body, err := io.ReadAll(r.Body); err != nil || json.Unmarshal(body, &message) != nil {
			t.Errorf("the body is %q: %v", body, err)
		}
		received <- message.Text
		answer(w, r)
	}))
	n := New(server.URL+"/hook?token=secret", "run web-1", "Run web-1 started.", func(warning string) { warnings = append(warnings, warning) })
	n.Started()
	for _, status := range statuses {
		n.Observe(status)
	}
	n.Ended(progress.Result{Outcome: progress.Done})
	n.Close()
	server.Close()
	close(received)
	for text := range received {
		texts = append(texts, text)
	}
	return texts, warnings
}

func accept(http.ResponseWriter, *http.Request) {}

func waitingAt(seconds int, waits ...progress.PublishedWait) *progress.Published {
	return &progress.Published{Time: time.Unix(int64(seconds), 0), Waits: waits}
}

func TestAPersonIsCalledOncePerCauseAndAtMostOnceAMinute(t *testing.T) {
	starting := progress.PublishedWait{Object: "cart", Reason: "it is starting"}
	stuck := progress.PublishedWait{Object: "db", Reason: "its PDB is shut", NeedsPerson: true}
	down := progress.PublishedWait{Object: "cache", Reason: "it is down", NeedsPerson: true}
	texts, warnings := exchange(t, accept, waitingAt(1, starting), waitingAt(2, stuck), waitingAt(3, stuck, down), waitingAt(70, stuck, down), waitingAt(200, stuck, down))
	if len(texts) != 4 || !strings.Contains(texts[1], "PDB is shut") || !strings.Contains(texts[2], "it is down") || strings.Contains(texts[2], "PDB") || warnings != nil {
		t.Errorf("the messages are %q, and the warnings %q", texts, warnings)
	}
}

func TestTextFromTheClusterMentionsNobodyAndIsCutToSize(t *testing.T) {
	hostile := "<!channel> <users/all> @here <https://example.com|click>\x1b[2J" + strings.Repeat("é", 5000)
	texts, _ := exchange(t, accept, waitingAt(1, progress.PublishedWait{Object: "db", Reason: hostile, NeedsPerson: true}))
	if text := texts[1]; strings.ContainsAny(text, "<>@\x1b") || !strings.Contains(text, "channel") || len(text) > 4096 {
		t.Errorf("the message is %q", text)
	}
}

func TestAFailingWebhookGivesOneWarningWithoutItsURL(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"404 Not Found":  http.NotFound,
		"302 Found":      func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/secret", http.StatusFound) },
		"answer in time": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		if _, warnings := exchange(t, answer); len(warnings) != 1 || !strings.Contains(warnings[0], want) || strings.Contains(warnings[0], "secret") {
			t.Errorf("%s: the warnings are %q", want, warnings)
		}
	}
}
