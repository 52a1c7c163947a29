package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The users of the API server. All but the harness's own are audited.
const (
	// ProductUser may do anything.
	ProductUser = "poolmigrate"
	// RestrictedUser may do only what a test binds to it.
	RestrictedUser = "restricted"
	adminUser      = "harness"
)

const auditPolicy = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy",
 "rules": [{"level": "Metadata", "users": ["` + ProductUser + `", "` + RestrictedUser + `"]}, {"level": "None"}]}`

// plane is a real control plane on loopback.
type plane struct {
	dir, url string
	// ca signs the API server's certificate, and is also that certificate.
	ca       []byte
	tokens   map[string]string
	children []*child
	client   *kubernetes.Clientset
	dynamic  *dynamic.DynamicClient
	// builtIn are the objects that a reset leaves.
	builtIn map[string]bool
}

type child struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func (p *plane) file(name string) string { return filepath.Join(p.dir, name) }

func startPlane(tools map[string]string) (_ *plane, err error) {
	p := &plane{tokens: map[string]string{adminUser: rand.Text(), ProductUser: rand.Text(), RestrictedUser: rand.Text()}}
	if p.dir, err = os.MkdirTemp(suite.dir, "plane-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.stop()
		}
	}()
	ports, err := freePorts(3)
	if err != nil {
		return nil, err
	}
	etcd, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	p.url = "https://127.0.0.1:" + ports[2]
	if err := errors.Join(p.writeFiles(), p.connect()); err != nil {
		return nil, err
	}
	if err := errors.Join(
		p.spawn(tools["etcd"], "--data-dir="+p.file("etcd"), "--unsafe-no-fsync", "--log-level=error",
			"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls="+peer,
			"--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer),
		p.spawn(tools["kube-apiserver"], "--etcd-servers="+etcd, "--secure-port="+ports[2],
			"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
			"--tls-cert-file="+p.file("tls.crt"), "--tls-private-key-file="+p.file("tls.key"), "--cert-dir="+p.dir,
			"--service-account-key-file="+p.file("accounts.key"), "--service-account-signing-key-file="+p.file("accounts.key"),
			"--service-account-issuer="+p.url, "--token-auth-file="+p.file("tokens.csv"), "--authorization-mode=RBAC",
			// The API server dials a webhook's Service, so even those addresses are on loopback.
			"--service-cluster-ip-range=127.77.0.0/16", "--disable-admission-plugins=ServiceAccount", "--allow-privileged",
			"--audit-policy-file="+p.file("audit.json"), "--audit-log-path="+p.file("audit.log"), "--audit-log-maxsize=100000",
			"--delete-collection-workers=8", "--profiling=false"),
	); err != nil {
		return nil, err
	}
	if err := p.await("the API server", p.serving); err != nil {
		return nil, err
	}
	common := []string{"--kubeconfig=" + p.file("kubeconfig"), "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000"}
	if err := errors.Join(
		// The stand-in nodes send no heartbeats.
		p.spawn(tools["kube-controller-manager"], append(slices.Clone(common), "--node-monitor-grace-period=24h")...),
		p.spawn(tools["kube-scheduler"], common...),
	); err != nil {
		return nil, err
	}
	if err := p.await("the controller manager", p.controlling); err != nil {
		return nil, err
	}
	return p, p.noteBuiltIn()
}

func freePorts(n int) ([]string, error) {
	var ports []string
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

func (p *plane) writeFiles() error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	accountsKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	p.ca = certificate
	tokens := fmt.Sprintf("%s,%s,1,system:masters\n%s,%s,2,system:masters\n%s,%s,3\n",
		p.tokens[adminUser], adminUser, p.tokens[ProductUser], ProductUser, p.tokens[RestrictedUser], RestrictedUser)
	for name, data := range map[string][]byte{
		"tls.crt": certificate, "tls.key": key, "accounts.key": accountsKey, "tokens.csv": []byte(tokens), "audit.json": []byte(auditPolicy),
	} {
		if err := os.WriteFile(p.file(name), data, 0o600); err != nil {
			return err
		}
	}
	return p.writeKubeconfig(p.file("kubeconfig"), "harness", p.url, adminUser)
}

func (p *plane) writeKubeconfig(path, context, server, user string) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{context: {Server: server, CertificateAuthorityData: p.ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {Token: p.tokens[user]}},
		Contexts:       map[string]*clientcmdapi.Context{context: {Cluster: context, AuthInfo: user}},
		CurrentContext: context,
	}, path)
}

func (p *plane) config() *rest.Config {
	return &rest.Config{
		Host: p.url, BearerToken: p.tokens[adminUser], TLSClientConfig: rest.TLSClientConfig{CAData: p.ca},
		QPS: -1, WarningHandler: rest.NoWarnings{},
	}
}

func (p *plane) connect() (err error) {
	if p.client, err = kubernetes.NewForConfig(p.config()); err != nil {
		return err
	}
	p.dynamic, err = dynamic.NewForConfig(p.config())
	return err
}

func (p *plane) spawn(program string, args ...string) error {
	c := &child{cmd: exec.Command(program, args...), log: p.file(filepath.Base(program) + ".log"), exited: make(chan struct{})}
	log, err := os.Create(c.log)
	if err != nil {
		return err
	}
	defer log.Close()
	// With no environment, a proxy or an ETCD_ variable of the user's cannot reach it. On a small machine,
	// garbage collection at the default rate takes a good part of the time that a burst of pods needs.
	c.cmd.Stdout, c.cmd.Stderr, c.cmd.Env = log, log, []string{"HOME=" + p.dir, "GOGC=300"}
	if err := StartChild(c.cmd); err != nil {
		return err
	}
	go func() {
		_ = c.cmd.Wait() // Its log says why.
		close(c.exited)
	}()
	p.children = append(p.children, c)
	return nil
}

// await polls until ready has no error. It gives up at once if a part of the plane has exited.
func (p *plane) await(what string, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		for _, c := range p.children {
			select {
			case <-c.exited:
				log, _ := os.ReadFile(c.log) // The exit is reported either way.
				return fmt.Errorf("%s exited:\n%s", c.cmd.Path, lastLines(string(log), 10))
			default:
			}
		}
		if ctx.Err() != nil {
			return fmt.Errorf("wait for %s: %w", what, err)
		}
		time.Sleep(pollInterval)
	}
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(len(lines)-n, 0):], "\n")
}

func (p *plane) serving(ctx context.Context) error {
	return p.client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
}

func (p *plane) controlling(ctx context.Context) error {
	_, err := p.client.CoreV1().ServiceAccounts(metav1.NamespaceSystem).Get(ctx, "default", metav1.GetOptions{})
	return err
}

func (p *plane) stop() {
	for _, c := range slices.Backward(p.children) {
		_ = c.cmd.Process.Kill() // It may have exited already.
		<-c.exited
	}
	p.children = nil
}
