package render_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

const keptPod = "containers: [{name: a, image: v1, " + mounted + "}]"

func keeping(t *testing.T, given *v1alpha1.ModelServer, running workload.List, madeFrom *v1alpha1.ModelServerSpec) render.Output {
	t.Helper()
	in := render.Input{Server: given, AgentImage: "agent:2"}
	out := render.Render(in)
	require.Empty(t, out.Invalid)
	return render.KeepingPods(in, out, running, madeFrom)
}

func TestANewAgentComesWholeAndOnlyWithAChangeToThePods(t *testing.T) {
	const stored = direct + oneModel
	// Each release rendered its file from the same spec.
	for name, running := range map[string]*appsv1.Deployment{
		"610f94e":      kube.Parse[appsv1.Deployment](t, model.Read(t, "testdata/610f94e.yaml")),
		"34d09bc":      kube.Parse[appsv1.Deployment](t, model.Read(t, "testdata/34d09bc.yaml")),
		"this release": mustRender(t, keptPod, stored).Deployment,
	} {
		madeFrom, old := &server(t, keptPod, stored).Spec, workload.List{workload.Of(running)}
		given := server(t, keptPod, stored+", service: {name: other}")
		assert.Equal(t, &running.Spec.Template, keeping(t, given, old, madeFrom).Workloads[0].Template, name)

		restarted := given.DeepCopy()
		restarted.Annotations = map[string]string{v1alpha1.AnnotationRestartedAt: "now"}
		given.Spec.Template.Spec.Containers[0].Image = "v2"
		for _, changed := range []*v1alpha1.ModelServer{given, restarted} {
			assert.Equal(t, render.Render(render.Input{Server: changed, AgentImage: "agent:2"}), keeping(t, changed, old, madeFrom), name)
		}
	}
}

func TestWithoutAStoredSpecPodsStayIfOnlyTheAgentsImageDiffers(t *testing.T) {
	rendered := mustRender(t, keptPod, oneModel).Deployment
	live := rendered.DeepCopy()
	live.Spec.Template.Spec.DNSPolicy = corev1.DNSClusterFirst // The API server has filled it in.
	given := server(t, keptPod, oneModel)
	assert.Equal(t, &rendered.Spec.Template, keeping(t, given, workload.List{workload.Of(live)}, nil).Workloads[0].Template)
	given.Spec.Template.Spec.Containers[0].Image = "v2"
	assert.Equal(t, "agent:2", podstate.Agent(&keeping(t, given, workload.List{workload.Of(live)}, nil).Workloads[0].Template.Spec).Image)
}

func TestOnlyThePlacementsThatChangeGetANewAgent(t *testing.T) {
	for models, want := range map[string][]string{
		oneModel: {"agent:1", "agent:2"},
		// The running pods know no pin, so they might fetch another model than the new ones.
		`models: [{path: /m, KEY, source: {uri: "hf://o/m"}}]`: {"agent:2", "agent:2"},
	} {
		before := server(t, keptPod, "placements: [{name: a}, {name: b}], "+models)
		running := render.Render(render.Input{Server: before, AgentImage: "agent:1"}).Workloads
		for _, w := range running {
			w.Template.Annotations = map[string]string{v1alpha1.AnnotationTemplateHash: "of a release without pins"}
		}
		var images []string
		for _, w := range keeping(t, server(t, keptPod, "placements: [{name: a}, {name: b, nodeSelector: {gpu: l4}}], "+models), running, &before.Spec).Workloads {
			images = append(images, podstate.Agent(&w.Template.Spec).Image)
		}
		assert.Equal(t, want, images, models)
	}
}

func TestAnImageVolumeByTagRulesOutOnlyNewPods(t *testing.T) {
	given := server(t, "containers: [{name: a, volumeMounts: [{name: m, mountPath: /models}]}], volumes: [{name: m, image: {reference: 'llm:v1'}}]", oneModel)
	running := render.Render(render.Input{Server: given, AgentImage: "agent:1"})
	require.Len(t, running.Unsafe, 1)
	assert.Contains(t, running.Unsafe[0].Message, "name the image by digest")
	madeFrom := given.Spec.DeepCopy()
	assert.Empty(t, keeping(t, given, running.Workloads, madeFrom).Unsafe)
	given.Spec.Template.Spec.Containers[0].Image = "v2"
	assert.Equal(t, running.Unsafe, keeping(t, given, running.Workloads, madeFrom).Unsafe)
}

func TestAnEditReachesOlderPodsEvenIfItOnlySpellsOutANewDefault(t *testing.T) {
	const pod = "containers: [{name: a, resources: {limits: {memory: 256Mi}}}]"
	running := mustRender(t, pod, "")
	running.pod.InitContainers[0].Resources.Limits[corev1.ResourceMemory] = resource.MustParse("512Mi")
	running.Spec.Template.Annotations[v1alpha1.AnnotationTemplateHash] = "of a release with another default"
	for edit, want := range map[string]string{"service: {name: other}": "512Mi", "agent: {resources: {limits: {memory: 256Mi}}}": "256Mi"} {
		kept := keeping(t, server(t, pod, edit), workload.List{workload.Of(running.Deployment)}, &server(t, pod, "").Spec)
		limits := podstate.Agent(&kept.Workloads[0].Template.Spec).Resources.Limits
		assert.Equal(t, want, limits.Memory().String(), edit)
	}
}
