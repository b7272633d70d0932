//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/kube"
)

const agentImage = "example.com/modelkeel:1"

// controller runs the controller's program behind a proxy on loopback, which
// signs it in as the chart's service account and lets tests see and fail its requests.
type controller struct {
	proxy *httptest.Server
	flags []string

	life    sync.Mutex
	process *process

	mu sync.Mutex
	// writes and hooks are by namespace. The hook for a request in none is by its path.
	writes map[string][]string
	hooks  map[string]hook
}

// hook sees a request before the API server does. A status other than 0 is the answer in its place.
type hook func(r *http.Request) (status int)

var namespaceInPath = regexp.MustCompile(`/namespaces/([^/]+)/`)

func newController(ctx context.Context, config *rest.Config) (*controller, error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval, forward.ErrorLog = -1, log.New(io.Discard, "", 0)
	if forward.Transport, err = rest.TransportFor(impersonating(kube.ControllerUser)); err != nil {
		return nil, err
	}
	c := &controller{writes: map[string][]string{}, hooks: map[string]hook{}}
	c.proxy = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status := c.intercept(r); status != 0 {
			http.Error(w, "injected by the test", status)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	if err := writeKubeconfig(filepath.Join(scratch, "controller.kubeconfig"), c.proxy.URL); err != nil {
		return nil, err
	}
	if c.flags, err = flagsFromChart(ctx); err != nil {
		return nil, err
	}
	return c, c.start()
}

// writeKubeconfig writes one with no credentials, for a proxy that adds its own.
func writeKubeconfig(path, proxyURL string) error {
	const text = "clusters: [{name: c, cluster: {server: %q}}]\ncontexts: [{name: c, context: {cluster: c}}]\ncurrent-context: c\n"
	return os.WriteFile(path, fmt.Appendf(nil, text, proxyURL), 0o600)
}

// flagsFromChart returns the arguments that the chart gives to the controller, with its add-ons in a local file.
func flagsFromChart(ctx context.Context) ([]string, error) {
	var installed appsv1.Deployment
	var addons corev1.ConfigMap
	file := filepath.Join(scratch, "addons.yaml")
	err := errors.Join(
		admin.Get(ctx, client.ObjectKey{Namespace: chart.Namespace, Name: chart.Release}, &installed),
		admin.Get(ctx, client.ObjectKey{Namespace: chart.Namespace, Name: chart.Release + "-addons"}, &addons),
	)
	if err != nil {
		return nil, err
	}
	// A killed leader would keep its lease for 15 s.
	flags := slices.Concat(installed.Spec.Template.Spec.Containers[0].Args, []string{"--addons", file, "--leader-elect=false"})
	return flags, os.WriteFile(file, []byte(addons.Data["addons.yaml"]), 0o600)
}

func (c *controller) intercept(r *http.Request) (status int) {
	key := r.URL.Path
	if match := namespaceInPath.FindStringSubmatch(key); match != nil {
		key = match[1]
	}
	c.mu.Lock()
	if isWrite(r) {
		c.writes[key] = append(c.writes[key], r.Method+" "+r.URL.Path)
	}
	hook := c.hooks[key]
	c.mu.Unlock()
	if hook == nil {
		return 0
	}
	return hook(r)
}

// isWrite leaves out dry runs, and Events, which are sent in their own time.
func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.Contains(r.URL.Path, "/events")
}

// start takes flags that override the usual ones.
func (c *controller) start(flags ...string) (err error) {
	c.process, err = startProcess(filepath.Join(scratch, "controller"), slices.Concat(c.flags, []string{
		"--kubeconfig", filepath.Join(scratch, "controller.kubeconfig"), "--agent-image", agentImage,
		"--metrics-bind-address=0", "--health-probe-bind-address=0",
	}, flags)...)
	return err
}

// crash kills the controller wherever it is, and starts it again.
func (c *controller) crash(flags ...string) error { return c.whileDown(func() {}, flags...) }

// whileDown is a crash with something done before the controller starts again.
func (c *controller) whileDown(do func(), flags ...string) (err error) {
	c.life.Lock()
	defer c.life.Unlock()
	c.process.kill()
	defer func() { err = c.start(flags...) }() // Also if do ends its test, since other tests need the controller.
	do()
	return nil
}

// restart runs the controller with other flags until the test ends.
func (c *controller) restart(tb testing.TB, flags ...string) {
	tb.Helper()
	tb.Cleanup(func() { require.NoError(tb, c.crash()) })
	require.NoError(tb, c.crash(flags...))
}

func (c *controller) close() {
	c.process.kill()
	c.proxy.Close()
}

func (c *controller) setHook(s *kube.Space, h hook) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hooks[s.Namespace] = h
}

// holdWatch keeps a new watch of all namespaces from syncing, until release is called or the test ends.
func (c *controller) holdWatch(tb testing.TB, path string) (release func()) {
	held, release := context.WithCancel(tb.Context())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hooks[path] = func(*http.Request) int {
		<-held.Done()
		return 0
	}
	return release
}

// takeWrites returns the writes to the namespace since it was last asked.
func (c *controller) takeWrites(s *kube.Space) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.writes, s.Namespace)
	return c.writes[s.Namespace]
}

func (c *controller) errors() string {
	text, _ := os.ReadFile(filepath.Join(scratch, "controller.log"))
	return strings.Join(regexp.MustCompile(`(?m)^(.*"ERROR".{0,600}|panic.*)`).FindAllString(string(text), 20), "\n")
}
