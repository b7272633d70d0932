// Package node is for tests that run on the test cluster's first node, where they
// can change the files under a pod and dial a Service by its cluster IP.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Where the stand-in server finds its model, and listens.
const (
	ModelPath = "/models/llm"
	Port      = 8000
)

var connect = sync.OnceValues(func() (client.WithWatch, error) { return connectAs("") })

// connectAs returns a client for the test cluster, by default its admin's, and refuses to run anywhere but on its node.
func connectAs(user string) (client.WithWatch, error) {
	if os.Getenv("MODELKEEL_TEST_NODE") == "" {
		return nil, errors.New("these tests run on the test cluster's node: use `make test-e2e` or `make bench`")
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return nil, err
	}
	config.Impersonate.UserName = user
	return kube.NewClient(config)
}

// Space is a namespace, and a folder on the node that pods can mount.
type Space struct {
	*kube.Space
	Dir string
	// Cluster reaches all namespaces.
	Cluster client.WithWatch
}

// NewSpace makes a Space that goes with the test.
func NewSpace(tb testing.TB, labels map[string]string) *Space {
	tb.Helper()
	return newSpaceIn(tb, "/var/lib", labels)
}

func newSpaceIn(tb testing.TB, parent string, labels map[string]string) *Space {
	tb.Helper()
	c, err := connect()
	require.NoError(tb, err)
	dir, err := os.MkdirTemp(parent, "modelkeel-test-") //nolint:usetesting // kind's /tmp is in memory.
	require.NoError(tb, err)
	require.NoError(tb, os.Chmod(dir, 0o755))
	tb.Cleanup(func() { assert.NoError(tb, os.RemoveAll(dir)) })
	return &Space{Space: kube.NewSpace(tb, c, labels), Dir: dir, Cluster: c}
}

// NewModel makes a signed model where [Space.Server] looks for it.
func (s *Space) NewModel() *model.Model {
	s.Helper()
	return model.New(s, s.Dir+"/llm")
}

// Server returns a stand-in server with the folder mounted at /models. With a model, it serves and verifies that.
func (s *Space) Server(name string, m *model.Model) *v1alpha1.ModelServer {
	server := &v1alpha1.ModelServer{ObjectMeta: kube.Named(name)}
	server.Spec.Template.Spec = corev1.PodSpec{
		Containers: []corev1.Container{{
			Name: "server", Image: "localhost/standin:test",
			Ports: []corev1.ContainerPort{{ContainerPort: Port}},
			ReadinessProbe: &corev1.Probe{
				ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/health", Port: intstr.FromInt(Port)}},
				PeriodSeconds: 1, TimeoutSeconds: 5,
			},
			VolumeMounts: []corev1.VolumeMount{{Name: "models", MountPath: "/models", ReadOnly: true}},
		}},
		Volumes: []corev1.Volume{HostPath("models", s.Dir)},
	}
	if m != nil {
		Main(server).Args = []string{"--weights", ModelPath + "/" + model.Weights}
		server.Spec.Models = []v1alpha1.Model{{Path: ModelPath, Signer: v1alpha1.Signer{PublicKey: m.Key.Public}}}
	}
	return server
}

// Main returns the server's first container.
func Main(server *v1alpha1.ModelServer) *corev1.Container {
	return &server.Spec.Template.Spec.Containers[0]
}

// HostPath returns a volume of the node's files.
func HostPath(name, path string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}}
}

// MountProgram lets the server run a program from the node's files, with the node's C library, in an otherwise empty image.
func MountProgram(server *v1alpha1.ModelServer, bin string) {
	pod, main := &server.Spec.Template.Spec, Main(server)
	for name, mount := range map[string][2]string{
		"program": {filepath.Dir(bin), "/program"}, "lib": {"/lib/", "/lib"}, "lib64": {"/lib64/", "/lib64"},
	} {
		pod.Volumes = append(pod.Volumes, HostPath(name, mount[0]))
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: mount[1], ReadOnly: true})
	}
}

// URL returns the address of a Service's first port.
func (s *Space) URL(name string) string {
	s.Helper()
	service := &corev1.Service{ObjectMeta: kube.Named(name)}
	s.AwaitObject(service, func(*assert.CollectT) {})
	return "http://" + net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(service.Spec.Ports[0].Port)))
}

// Serve creates the server, waits until it answers, and returns its URL.
func (s *Space) Serve(server *v1alpha1.ModelServer, answer string) string {
	s.Helper()
	s.Create(server)
	s.AwaitReady(server)
	url := s.URL(server.Name)
	s.AwaitAnswer(url, answer)
	return url
}

// AwaitAnswer waits until the URL gives the answer.
func (s *Space) AwaitAnswer(url, answer string) {
	s.Helper()
	s.Await("an answer from "+url, func(c *assert.CollectT) {
		got, err := Get(url)
		require.NoError(c, err)
		assert.Equal(c, answer, got)
	})
}

// AwaitRefusal waits until the Service at the URL has no pod to offer.
func (s *Space) AwaitRefusal(url string) {
	s.Helper()
	s.Await("a refusal from "+url, func(c *assert.CollectT) {
		_, err := Get(url)
		assert.ErrorIs(c, err, syscall.ECONNREFUSED)
	})
}

// Each request has a connection of its own, since only new connections obey readiness.
var fresh = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}

// Get returns the body of a successful response.
func Get(url string) (string, error) { return Request(http.MethodGet, url, "") }

// Request is [Get] for any method.
func Request(method, url, body string) (string, error) { return RequestWith(fresh, method, url, body) }

// RequestWith is [Request] for any client.
func RequestWith(client *http.Client, method, url, body string) (string, error) {
	request, err := http.NewRequestWithContext(context.Background(), method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, answer)
	}
	return strings.TrimSpace(string(answer)), err
}

// Traffic sends 50 requests a second to the URL, for five minutes at most.
// The function that it returns ends that, and fails the test if any request failed.
func (s *Space) Traffic(url string) (stop func()) {
	return s.traffic(func() (string, error) { return Get(url) })
}

func (s *Space) traffic(send func() (string, error)) (stop func()) {
	ctx, cancel := context.WithTimeout(s.Context(), 5*time.Minute)
	var sent int
	var failures []string
	var done sync.WaitGroup
	done.Go(func() {
		for pace := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-pace {
			sent++
			start := time.Now()
			if _, err := send(); err != nil {
				failures = append(failures, fmt.Sprintf("sent at %s, failed after %s: %v", start.Format(time.StampMilli), time.Since(start), err))
			}
		}
	})
	return func() {
		s.Helper()
		cancel()
		done.Wait()
		s.Logf("%d of %d requests failed", len(failures), sent)
		assert.Empty(s, failures)
		assert.Greater(s, sent, 10, "too few requests to tell")
	}
}

// AwaitDrained waits until none of the namespace's pods is still shutting down.
func (s *Space) AwaitDrained() {
	s.Helper()
	s.Await("old pods to go", func(c *assert.CollectT) {
		var pods corev1.PodList
		require.NoError(c, s.Client.List(s.Context(), &pods))
		for _, pod := range pods.Items {
			assert.Nil(c, pod.DeletionTimestamp, pod.Name)
		}
	})
}

// Devices gives every node so many of a device that only this test knows, as a GPU's plugin would, and returns its name.
func (s *Space) Devices(count int) corev1.ResourceName {
	s.Helper()
	name := "example.com/" + s.Namespace
	var nodes corev1.NodeList
	require.NoError(s, s.Cluster.List(s.Context(), &nodes))
	// The kubelet would take up to 10 s to make them allocatable, and a fallback would stand in meanwhile.
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status": {"capacity": {%[1]q: "%[2]d"}, "allocatable": {%[1]q: "%[2]d"}}}`, name, count))
	for i := range nodes.Items {
		require.NoError(s, s.Cluster.Status().Patch(s.Context(), &nodes.Items[i], patch))
	}
	return corev1.ResourceName(name)
}

// Kubectl runs kubectl on the namespace, and returns what it printed.
func (s *Space) Kubectl(args ...string) string {
	s.Helper()
	out, err := exec.CommandContext(s.Context(), "kubectl", append(args, "--namespace", s.Namespace)...).CombinedOutput()
	require.NoError(s, err, string(out))
	return string(out)
}
