package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/e2e/harness"
)

// etcdStart is how long after its pod has said Ready a member's process starts.
const etcdStart = 2 * time.Second

// etcdCluster runs a real etcd member for each pod of a StatefulSet. A data directory stands for the pod's volume.
type etcdCluster struct {
	t           testing.TB
	dir         string
	peers, urls []string
	http        http.Client

	mu sync.Mutex
	// pods are those that the members run in, and processes are nil until they have started.
	pods      []types.UID
	processes []*exec.Cmd
	// fewest is the least number of members that ran at once, since the cluster was first whole.
	fewest int
}

func startEtcd(t testing.TB, c *harness.Cluster, members int) *etcdCluster {
	e := &etcdCluster{t: t, dir: t.TempDir(), http: http.Client{Timeout: time.Second}, pods: make([]types.UID, members), processes: make([]*exec.Cmd, members)}
	// A member's ports are free while it is down, so they are on an address that nothing else in the tests binds.
	address := fmt.Sprintf("127.88.%d.%d", members, 1+time.Now().Nanosecond()%250)
	for i := range members {
		e.peers, e.urls = append(e.peers, fmt.Sprintf("http://%s:%d", address, 12380+i)), append(e.urls, fmt.Sprintf("http://%s:%d", address, 12370+i))
	}
	c.AddPool(harness.Pool("web", members))
	set := harness.StatefulSet("etcd", members, harness.OnePer("kubernetes.io/hostname"))
	set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	c.Apply(set, harness.MinAvailable("etcd", 1))

	ctx, stop := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() { e.follow(ctx, c) })
	t.Cleanup(func() {
		stop()
		following.Wait()
		for i := range members {
			e.assign(i, "")
		}
	})
	c.Settle()
	e.awaitWhole()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.fewest = members
	return e
}

func (e *etcdCluster) follow(ctx context.Context, c *harness.Cluster) {
	for ctx.Err() == nil {
		pods, err := c.Client.CoreV1().Pods(harness.Namespace).Watch(ctx, metav1.ListOptions{LabelSelector: harness.AppLabel + "=etcd"})
		if err != nil {
			return
		}
		for event := range pods.ResultChan() {
			pod, is := event.Object.(*corev1.Pod)
			if !is {
				continue
			}
			member := int(pod.Name[len(pod.Name)-1] - '0')
			if pod.DeletionTimestamp != nil {
				e.assign(member, "")
			} else if pod.Status.Phase == corev1.PodRunning {
				e.assign(member, pod.UID)
			}
		}
	}
}

// assign kills a member's process if its pod has changed, and starts one for the new pod.
func (e *etcdCluster) assign(member int, pod types.UID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pods[member] == pod {
		return
	}
	if process := e.processes[member]; process != nil {
		_ = process.Process.Kill() // Wait says how it ended.
		_ = process.Wait()
	}
	e.pods[member], e.processes[member] = pod, nil
	running := 0
	for _, process := range e.processes {
		if process != nil {
			running++
		}
	}
	if e.fewest = min(e.fewest, running); pod != "" {
		time.AfterFunc(etcdStart, func() { e.start(member, pod) })
	}
}

func (e *etcdCluster) start(member int, pod types.UID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pods[member] != pod {
		return
	}
	var all []string
	for i, peer := range e.peers {
		all = append(all, fmt.Sprintf("m%d=%s", i, peer))
	}
	name := fmt.Sprint("m", member)
	e.processes[member] = exec.Command(harness.Tool(e.t, "etcd"), "--name", name, "--data-dir", filepath.Join(e.dir, name),
		"--initial-cluster", strings.Join(all, ","), "--listen-peer-urls", e.peers[member], "--initial-advertise-peer-urls", e.peers[member],
		"--listen-client-urls", e.urls[member], "--advertise-client-urls", e.urls[member])
	if err := harness.StartChild(e.processes[member]); err != nil {
		e.t.Error(err)
		e.processes[member] = nil
	}
}

// etcdRequest and etcdReply are those of etcd's JSON gateway.
type etcdRequest struct {
	Key      []byte `json:"key"`
	RangeEnd []byte `json:"range_end,omitempty"`
}

type etcdReply struct{ KVs []etcdRequest }

func (e *etcdCluster) call(member int, path string, request etcdRequest) (reply etcdReply, answered bool) {
	body, _ := json.Marshal(request)
	response, err := e.http.Post(e.urls[member]+path, "application/json", bytes.NewReader(body))
	if err != nil {
		return reply, false
	}
	defer response.Body.Close()
	answered = response.StatusCode == http.StatusOK && json.NewDecoder(response.Body).Decode(&reply) == nil
	return reply, answered
}

// awaitWhole returns the keys of each member, by a read that needs a quorum.
func (e *etcdCluster) awaitWhole() (keys []map[string]bool) {
	for member := range e.urls {
		harness.Eventually(e.t, "every member to serve", func() bool {
			reply, answered := e.call(member, "/v3/kv/range", etcdRequest{Key: []byte("a"), RangeEnd: []byte("z")})
			if answered {
				keys = append(keys, map[string]bool{})
				for _, kv := range reply.KVs {
					keys[member][string(kv.Key)] = true
				}
			}
			return answered
		})
	}
	return keys
}

// etcdFigures are what a client and the supervisor saw of a migration.
type etcdFigures struct {
	fewestMembers, acknowledged, lost int
	// longestPause is the longest time between two acknowledged writes.
	longestPause time.Duration
}

// writeThrough has a client write all the time, to one member after another, until the pods have moved and are whole.
func (e *etcdCluster) writeThrough(move func()) (figures etcdFigures) {
	var acknowledged []string
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var writing sync.WaitGroup
	writing.Go(func() {
		pace := time.NewTicker(20 * time.Millisecond)
		defer pace.Stop()
		for n, last := 0, time.Now(); ctx.Err() == nil; n++ {
			key := fmt.Sprint("key-", n)
			_, answered := e.call(n%len(e.urls), "/v3/kv/put", etcdRequest{Key: []byte(key)})
			if figures.longestPause = max(figures.longestPause, time.Since(last)); answered {
				acknowledged, last = append(acknowledged, key), time.Now()
			}
			<-pace.C
		}
	})
	move()
	e.awaitWhole()
	stop()
	writing.Wait()
	for _, keys := range e.awaitWhole() {
		for _, key := range acknowledged {
			if !keys[key] {
				figures.lost++
			}
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	figures.fewestMembers, figures.acknowledged = e.fewest, len(acknowledged)
	return figures
}

func TestRealEtcdKeepsItsQuorumAndItsWrites(t *testing.T) {
	t.Parallel()
	for _, members := range []int{3, 5} {
		t.Run(fmt.Sprint(members, " members"), func(t *testing.T) {
			t.Parallel()
			if members > 3 {
				harness.Long(t)
			}
			c := harness.New(t)
			figures := startEtcd(t, c, members).writeThrough(func() {
				c.Run("run", "--pool", "web", "--machine-type", biggerMachine, "--yes", "--settle", "5s").Expect(0, "done")
			})
			if t.Logf("%+v", figures); figures.fewestMembers != members-1 || figures.lost > 0 || figures.acknowledged < 100 || c.Moves("etcd") != 2*members {
				t.Errorf("%d pods moved", c.Moves("etcd"))
			}
		})
	}
}

// BenchmarkDrainEtcd empties a pool of etcd members with poolmigrate's default settings, and with kubectl drain.
func BenchmarkDrainEtcd(b *testing.B) {
	for _, members := range []int{3, 5} {
		for _, leg := range benchLegs {
			if leg.down == 0 {
				continue // A StatefulSet cannot surge.
			}
			b.Run(fmt.Sprint(members, "-members/", leg.name), func(b *testing.B) {
				c := harness.New(b)
				figures := startEtcd(b, c, members).writeThrough(func() {
					leg.drain(b, c)
					c.Eventually("the pods to be Ready", func() bool { return c.Ready("etcd") == members })
				})
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(figures.fewestMembers), "fewest-members")
				b.ReportMetric(figures.longestPause.Seconds(), "longest-pause-s")
				b.ReportMetric(float64(figures.lost), "lost-writes")
			})
		}
	}
}
