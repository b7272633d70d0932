//go:build e2e

package e2e

import (
	"context"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// mountings each give a server its model in a way that the kubelet resolves for each container, and return the folder on the node.
var mountings = map[string]func(s *node.Space, server *v1alpha1.ModelServer, m *model.Model) (folder string){
	"subPath": func(_ *node.Space, server *v1alpha1.ModelServer, m *model.Model) string {
		node.Main(server).VolumeMounts = []corev1.VolumeMount{{Name: "models", MountPath: node.ModelPath, SubPath: "llm", ReadOnly: true}}
		return m.Dir
	},
	"cache": func(s *node.Space, server *v1alpha1.ModelServer, m *model.Model) string {
		s.FetchFrom(server, hfURI, s.NewHuggingFace(m).Env())
		return s.UseCache(server, m)
	},
	"hostPath": func(_ *node.Space, server *v1alpha1.ModelServer, m *model.Model) string {
		server.Spec.Template.Spec.Volumes[0], node.Main(server).VolumeMounts[0].MountPath = node.HostPath("models", m.Dir), node.ModelPath
		return m.Dir
	},
}

// swapFolder moves a model's folder aside, and puts a copy with another answer in its place.
func swapFolder(s *node.Space, folder, answer string) {
	s.Helper()
	require.NoError(s, os.CopyFS(folder+"-new", os.DirFS(folder)))
	require.NoError(s, os.WriteFile(folder+"-new/"+model.Weights, []byte(answer+"\n"), 0o644))
	require.NoError(s, os.Chmod(folder+"-new", 0o777)) // A fetcher must be able to repair it.
	require.NoError(s, os.Rename(folder, folder+"-old"))
	require.NoError(s, os.Rename(folder+"-new", folder))
}

// refuseBadAnswers asks the URL for five minutes at most, or until stop is called. An answer from other weights fails the test.
func refuseBadAnswers(s *node.Space, url string) (stop func()) {
	ctx, cancel := context.WithTimeout(s.Context(), 5*time.Minute)
	var done sync.WaitGroup
	done.Go(func() {
		for pace := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-pace {
			if answer, _ := node.Get(url); !assert.NotEqual(s, badAnswer, answer) {
				return
			}
		}
	})
	s.Cleanup(done.Wait)
	return cancel
}

// awaitRecovery waits until a swap has ended a pod, and another serves the signed model.
func awaitRecovery(s *node.Space, server *v1alpha1.ModelServer, old *corev1.Pod, folder string) {
	s.Helper()
	s.AwaitEvent("PodReplaced", "The server may get other files")
	if server.Spec.Models[0].Source == nil { // No fetcher repairs it.
		s.AwaitGone(old)
		s.AwaitBlocked(server, v1alpha1.ReasonModelTampered, model.Weights)
		require.NoError(s, os.WriteFile(folder+"/"+model.Weights, []byte(model.Answer+"\n"), 0o644))
	}
	awaitReplacement(s, server, old, s.URL(server.Name))
}

func TestAFolderThatIsSwappedBeforeTheServerStartsNeverAnswers(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"subPath", "cache"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := node.NewSpace(t, nil)
			m := s.NewModel()
			server := s.Server("llm", m)
			folder := mountings[name](s, server, m)
			// The kubelet runs this hook after the agent's startup probe has passed, and before it mounts the server's volumes.
			require.NoError(t, os.MkdirAll(s.Dir+"/signals/empty", 0o755))
			pod := &server.Spec.Template.Spec
			server.Spec.Container, pod.Volumes = node.Main(server).Name, append(pod.Volumes, node.HostPath("signals", s.Dir+"/signals"))
			pod.Containers = append([]corev1.Container{{
				Name: "first", Image: node.Main(server).Image, Args: []string{"--port", "8001"},
				VolumeMounts: []corev1.VolumeMount{{Name: "signals", MountPath: "/signals"}},
				Lifecycle: &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{
					Command: strings.Fields("/modelkeel/bin/standin --await /signals/swapped --download /signals/empty /signals/empty"),
				}}},
			}}, pod.Containers...)
			s.Create(server)
			s.AwaitEvent("Started", "first")
			old := s.Pod(server)
			defer refuseBadAnswers(s, s.URL(server.Name))()

			swapFolder(s, folder, badAnswer)
			require.NoError(t, os.WriteFile(s.Dir+"/signals/swapped", nil, 0o644))
			awaitRecovery(s, server, old, folder)
		})
	}
}

func TestAFolderThatIsSwappedBeforeTheServerRestartsNeverAnswers(t *testing.T) {
	t.Parallel()
	for name, mount := range mountings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := node.NewSpace(t, nil)
			m := s.NewModel()
			server := s.Server("llm", m)
			folder, marker := mount(s, server, m), corev1.EnvVar{Name: "KILLABLE", Value: s.Namespace}
			node.Main(server).Env = append(node.Main(server).Env, marker)
			defer refuseBadAnswers(s, s.Serve(server, model.Answer))()
			old := s.Pod(server)
			process, err := os.FindProcess(s.PIDWithEnv(marker))
			require.NoError(t, err)

			swapFolder(s, folder, badAnswer)
			_ = process.Signal(syscall.SIGKILL) // The pod's deletion may have ended it already.
			awaitRecovery(s, server, old, folder)
		})
	}
}

func TestAFolderThatIsSwappedForASignedOneIsRolledOutWithNoFailedRequest(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.Server("llm", m)
	folder := mountings["subPath"](s, server, m)
	url := s.Serve(server, model.Answer)
	old, stop := s.Pod(server), s.Traffic(url)

	swapFolder(s, folder, model.Answer)
	s.AwaitEvent("PodReplaced", "leads to new files")
	s.AwaitGone(old)
	s.AwaitReady(server)
	stop()
}

func TestASubPathBehindAFolderThatTheAgentMayNotEnterStillServesAndIsGuarded(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.Server("llm", m)
	folder := mountings["subPath"](s, server, m)
	require.NoError(t, os.Chmod(s.Dir, 0o700))
	defer refuseBadAnswers(s, s.Serve(server, model.Answer))()
	old := s.Pod(server)

	swapFolder(s, folder, badAnswer)
	awaitRecovery(s, server, old, folder)
}

func TestAWriteIntoTheFileThatLlamaCppStillMapsRevokesIt(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := tinyLlama(s)
	server := llamaServer(s, m)
	s.Create(server)
	s.AwaitReady(server)
	url, old := s.URL(server.Name), s.Pod(server)
	original := awaitCompletion(s, url)
	mapped, err := os.OpenFile(m.Path("tiny.gguf"), os.O_WRONLY, 0)
	require.NoError(t, err)
	defer mapped.Close()

	m.Replace("tiny.gguf", string(model.GGUF(1)))
	answer, err := complete(url)
	require.NoError(t, err, "an identical copy revokes nothing")
	require.Equal(t, original, answer)

	_, err = mapped.Write(model.GGUF(2))
	require.NoError(t, err)
	s.AwaitEvent("PodReplaced", "its earlier copy was written to")
	assert.Equal(t, original, awaitCompletion(s, url))
	assert.NotEqual(t, old.UID, s.Pod(server).UID)
}
