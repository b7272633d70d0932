//go:build integration

package integration

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestNumbersOnlyRiseAndOldRevisionsAreRetired(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	for _, image := range []string{"v2", "v1"} {
		setImage(s, server, image)
		s.AwaitReady(server)
	}
	awaitHistory(s, "1", "2", "3*")

	setImage(s, server, stuckImage)
	s.Edit(server, func() { server.Spec.RevisionHistoryLimit = new(int32(0)) })
	awaitHistory(s, "3*", "4*")
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning)
	assert.Equal(t, []int64{4, 3}, []int64{server.Status.LatestRevision, server.Status.CurrentRevision})

	setImage(s, server, "v5")
	awaitHistory(s, "5*")
}

func TestDeletingEveryRevisionRestartsNothing(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	pods := s.PodNames(server)
	require.NoError(t, s.Client.DeleteAllOf(t.Context(), &v1alpha1.ModelServerRevision{}))
	awaitHistory(s, "2*")
	s.AwaitObject(server, func(c *assert.CollectT) { assert.EqualValues(c, 2, server.Status.CurrentRevision) })
	assert.Equal(t, pods, s.PodNames(server))
}

func TestARenamedPortReachesTheServiceOnlyWithAPodThatHasIt(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	svc := service("llm")
	require.NoError(t, s.Refresh(svc))
	s.Edit(server, func() { mainContainer(server).Image, mainContainer(server).Ports[0].Name = stuckImage, "http" })
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning)
	assertUnchanged(s, svc)

	setImage(s, server, "v2")
	s.AwaitReady(server)
	s.AwaitObject(svc, func(c *assert.CollectT) { assert.Equal(c, "http", svc.Spec.Ports[0].TargetPort.StrVal) })
}

func TestAServiceHasItsTargetByNumberForAnOldPodButNotWhileItWaitsForAnotherPort(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	svc := service("llm")
	awaitTarget := func(target intstr.IntOrString) {
		s.AwaitObject(svc, func(c *assert.CollectT) { assert.Equal(c, target, svc.Spec.Ports[0].TargetPort) })
	}

	// The new pod is ready but not available, so the old one stays.
	s.Edit(server, func() { mainContainer(server).Ports[0].Name, server.Spec.MinReadySeconds = "http", 600 })
	awaitTarget(intstr.FromInt32(9914)) // The proxy's.

	s.Edit(server, func() {
		mainContainer(server).Image, mainContainer(server).Ports[0] = stuckImage, corev1.ContainerPort{Name: "api", ContainerPort: 9000}
	})
	awaitTarget(intstr.FromString("http"))
}

func TestAServiceKeepsItsPortUntilAPodServesOnTheNewOne(t *testing.T) {
	s := newSpace(t)
	server, svc := serve(s, newServer(s)), service("llm")
	s.Edit(server, func() { mainContainer(server).Image, mainContainer(server).Ports[0].ContainerPort = stuckImage, 8001 })
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning)
	assertAtRest(s, server)
	s.AwaitObject(svc, func(c *assert.CollectT) { assert.EqualValues(c, 8000, svc.Spec.Ports[0].Port) })

	setImage(s, server, "v2")
	s.AwaitObject(svc, func(c *assert.CollectT) { assert.EqualValues(c, 8001, svc.Spec.Ports[0].Port) })
}

func TestAnUpgradeRestartsNoPodUntilTheTemplateChanges(t *testing.T) {
	s := kube.NewSpace(t, admin, nil)
	server := newServer(s)
	addModel(s, server)
	serve(s, server)
	pods := s.PodNames(server)

	operator.restart(t, "--agent-image", "example.com/modelkeel:2")
	s.Edit(server, func() { server.Spec.Service.Labels = map[string]string{"a": "b"} })
	s.AwaitReady(server)
	awaitHistory(s, "1", "2*")
	assert.Equal(t, pods, s.PodNames(server))

	setImage(s, server, "v2")
	s.AwaitReady(server)
	assert.Equal(t, "example.com/modelkeel:2", s.Pod(server).Spec.InitContainers[0].Image)

	operator.restart(t, "--agent-image", "example.com/modelkeel:3", "--agent-rollout-on-upgrade")
	awaitHistory(s, "1", "2", "3", "4*")
	assert.Equal(t, "example.com/modelkeel:3", s.Pod(server).Spec.InitContainers[0].Image)
}

func TestNotEvenAnAdminWritesARevisionButAnyMayLabelOrDeleteOne(t *testing.T) {
	s := newSpace(t)
	serve(s, newServer(s))
	first := revision(1)
	s.Edit(first, func() { first.Labels["team"] = "ml" })

	const refusal = "only the controller and the chart's revisions.restoreUsers"
	assert.ErrorContains(t, s.TryEdit(first, func() { first.Spec.LifecycleState = v1alpha1.LifecycleArchived }), refusal)
	require.NoError(t, s.Refresh(first))
	forged := revision(2)
	forged.Spec = first.Spec
	assert.ErrorContains(t, s.Client.Create(t.Context(), forged), refusal)
	first.Status.Conditions = nil
	assert.ErrorContains(t, s.Client.Status().Update(t.Context(), first), refusal)
	s.Delete(first)
}

func TestARevisionCannotBeChangedEvenByTheController(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	setImage(s, server, "v2")
	awaitHistory(s, "1", "2*")

	asController := as(s, kube.ControllerUser)
	for field, change := range map[string]func(*v1alpha1.ModelServerRevisionSpec){
		"spec.revision":       func(spec *v1alpha1.ModelServerRevisionSpec) { spec.Revision = 9 },
		"spec.rollbackOf":     func(spec *v1alpha1.ModelServerRevisionSpec) { spec.RollbackOf = 1 },
		"spec.inputHash":      func(spec *v1alpha1.ModelServerRevisionSpec) { spec.InputHash = "other" },
		"spec.lifecycleState": func(spec *v1alpha1.ModelServerRevisionSpec) { spec.LifecycleState = "" },
		"spec.phases: Req":    func(spec *v1alpha1.ModelServerRevisionSpec) { spec.Phases = nil },
		"spec.server":         func(spec *v1alpha1.ModelServerRevisionSpec) { spec.Server = nil },
		"spec.server: Inv": func(spec *v1alpha1.ModelServerRevisionSpec) {
			spec.Server.Raw = bytes.ReplaceAll(spec.Server.Raw, []byte(`"image":"v1"`), []byte(`"image":"v9"`))
		},
		"spec.phases: Inv": func(spec *v1alpha1.ModelServerRevisionSpec) {
			spec.Phases[0].Objects[0] = runtime.RawExtension{Raw: bytes.ReplaceAll(spec.Phases[0].Objects[0].Raw, []byte(`"image":"v1"`), []byte(`"image":"v9"`))}
		},
	} {
		first := revision(1)
		s.Await("the refusal of "+field, func(c *assert.CollectT) { // The controller may still be writing its status.
			require.NoError(c, s.Refresh(first))
			change(&first.Spec)
			assert.ErrorContains(c, asController.Client.Update(t.Context(), first), field)
		})
	}
}
