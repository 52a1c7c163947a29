// Package notify posts a run's start, its need of a person and its end to a chat's incoming webhook. The URL is a
// secret, so no error and no log has it.
package notify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"poolmigrate/internal/display"
	"poolmigrate/internal/progress"
)

const (
	// postLimit is the most that one post may take, and closeLimit how long the process stays for the last.
	postLimit, closeLimit = 10 * time.Second, 2 * time.Second
	// quietFor is the least time between two calls for a person.
	quietFor = time.Minute
	// longestText is under the 4,096 characters that Google Chat takes.
	longestText = 3000
)

// Notifier posts in the background, so that no method but Close waits. A nil one does nothing.
type Notifier struct {
	address, run, start string
	warn                func(string)
	queue               chan string
	cancel              context.CancelFunc
	done                chan struct{}
	// failure is why the first post that failed did. It may be read once done is closed.
	failure string
	// reported are the objects that need a person and have had a message, the last at reportedAt.
	reported   map[string]bool
	reportedAt time.Time
}

// New returns nil if there is no address. run names the run, start is the first message, and Close tells warn of a failure.
func New(address, run, start string, warn func(string)) *Notifier {
	if address == "" {
		return nil
	}
	return &Notifier{address: address, run: run, start: start, warn: warn, queue: make(chan string, 16), done: make(chan struct{})}
}

// Started posts the first message.
func (n *Notifier) Started() {
	if n == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	n.cancel = cancel
	n.send(n.start)
	go func() {
		defer close(n.done)
		for text := range n.queue {
			failure := n.post(ctx, text)
			n.failure = cmp.Or(n.failure, failure)
		}
	}()
}

// Observe posts whatever has come to need a person.
func (n *Notifier) Observe(status *progress.Published) {
	if n == nil || status.Ended || status.Time.Before(n.reportedAt.Add(quietFor)) {
		return
	}
	var news []string
	needing := map[string]bool{}
	for _, wait := range status.Waits {
		if !wait.NeedsPerson {
			continue
		}
		if needing[wait.Object] = true; !n.reported[wait.Object] {
			news = append(news, display.Sentence(wait.String()))
		}
	}
	if n.reported = needing; news != nil {
		n.reportedAt = status.Time
		n.send(display.Capitalize(n.run) + " needs a person. " + strings.Join(news, " "))
	}
}

// Ended posts the result.
func (n *Notifier) Ended(result progress.Result) {
	if n != nil {
		n.send(fmt.Sprintf("%s is %s. %s", display.Capitalize(n.run), result.Outcome, strings.Join(append([]string{result.Message}, result.Situation...), " ")))
	}
}

// Close gives the messages that are left a moment to go out.
func (n *Notifier) Close() {
	if n == nil {
		return
	}
	close(n.queue)
	timer := time.AfterFunc(closeLimit, n.cancel)
	<-n.done
	timer.Stop()
	n.cancel()
	if n.failure != "" {
		n.warn("Warning: a message to the --notify webhook may not have arrived: " + n.failure + ".")
	}
}

// send drops the message if the webhook is so slow that the queue is full.
func (n *Notifier) send(text string) {
	select {
	case n.queue <- text:
	default:
	}
}

// mentions has look-alikes for what starts a mention or a link with a text of its own, in Slack or in Google Chat.
var mentions = strings.NewReplacer("<", "‹", ">", "›", "@", "＠")

func (n *Notifier) post(ctx context.Context, text string) (failure string) {
	text = mentions.Replace(display.Printable(text))
	body, _ := json.Marshal(map[string]string{"text": "poolmigrate: " + strings.ToValidUTF8(text[:min(len(text), longestText)], "")}) // Strings always encode.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.address, bytes.NewReader(body))
	if err != nil {
		return "its URL is not valid"
	}
	request.Header.Set("Content-Type", "application/json; charset=UTF-8")
	// A redirect would turn the post into a GET that may well succeed.
	client := &http.Client{Timeout: postLimit, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return "it could not be reached, or did not answer in time"
	}
	defer response.Body.Close()
	if code := response.StatusCode; code/100 != 2 {
		return fmt.Sprintf("it answered %d %s", code, http.StatusText(code))
	}
	return ""
}
