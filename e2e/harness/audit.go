package harness

import (
	"bufio"
	"encoding/json"
	"io"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// Call is one request by ProductUser or RestrictedUser, as the API server's audit log has it.
type Call struct {
	At         time.Time
	User, Verb string
	// Resource includes the subresource, as in pods/eviction. For a request that is about no resource it is the path.
	Resource, Namespace, Name string
	// Code is zero while there is no reply.
	Code   int
	DryRun bool
}

// Kind is the verb and the resource.
func (c Call) Kind() string { return c.Verb + " " + c.Resource }

type auditLine struct {
	AuditID, Verb, RequestURI string
	RequestReceivedTimestamp  time.Time
	User                      struct{ Username string }
	ObjectRef                 struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus            struct{ Code int }
}

// ForgetCalls starts Calls and Writes afresh.
func (c *Cluster) ForgetCalls() {
	c.t.Helper()
	log, err := os.Stat(c.plane.file("audit.log"))
	must(c.t, err)
	c.auditFrom = log.Size()
}

// Calls are the requests that have reached the API server, oldest first.
func (c *Cluster) Calls() []Call {
	c.t.Helper()
	log, err := os.Open(c.plane.file("audit.log"))
	must(c.t, err)
	defer log.Close()
	var calls []Call
	position := map[string]int{}
	lines := bufio.NewScanner(io.NewSectionReader(log, c.auditFrom, math.MaxInt64-c.auditFrom))
	for lines.Scan() {
		var line auditLine
		if json.Unmarshal(lines.Bytes(), &line) != nil {
			continue // It is still being written.
		}
		// A request has a line when it arrives, and more as it is answered.
		if i, seen := position[line.AuditID]; seen {
			calls[i] = line.call()
		} else if line.ResponseStatus.Code == 0 {
			position[line.AuditID] = len(calls)
			calls = append(calls, line.call())
		}
	}
	must(c.t, lines.Err())
	return calls
}

func (l auditLine) call() Call {
	resource := path.Join(l.ObjectRef.Resource, l.ObjectRef.Subresource)
	if resource == "" {
		resource, _, _ = strings.Cut(l.RequestURI, "?")
	}
	return Call{l.RequestReceivedTimestamp, l.User.Username, l.Verb, resource, l.ObjectRef.Namespace, l.ObjectRef.Name, l.ResponseStatus.Code, strings.Contains(l.RequestURI, "dryRun=All")}
}

// Writes are the calls that could store something, refused ones too. A dry run cannot, and neither can the create
// that asks about one's own permissions.
func (c *Cluster) Writes() []Call {
	c.t.Helper()
	return slices.DeleteFunc(c.Calls(), func(call Call) bool {
		return call.DryRun || slices.Contains([]string{"get", "list", "watch"}, call.Verb) || strings.HasPrefix(call.Resource, "selfsubject")
	})
}

// ExpectNoChange fails the test if anything has been written to Kubernetes, GKE or Compute.
func (c *Cluster) ExpectNoChange() {
	c.t.Helper()
	if writes, mutations := c.Writes(), c.Mutations(); len(writes)+len(mutations) > 0 {
		c.t.Errorf("nothing should have been written, but Kubernetes got %+v and the cloud %+v", writes, mutations)
	}
}
