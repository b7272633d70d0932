package karmadahub_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/kube"
	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/internal/test/script"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/karmada"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

var (
	rendering sync.Once
	scripts   map[string]struct{ LuaScript string }
)

// interpreter runs the scripts of the rendered chart with the libraries that Karmada gives them.
// Its kube.accuratePodRequirements returns the pod template that it is given.
type interpreter struct{ require.TestingT }

func newInterpreter(t *testing.T) interpreter {
	t.Helper()
	rendering.Do(func() {
		var customization struct {
			Spec struct {
				Customizations map[string]struct{ LuaScript string }
			}
		}
		text := chart.Manifests(t, `karmada: {apiServer: true, namespaces: [team, "123"]}`, "ResourceInterpreterCustomization")["modelservers.modelkeel.dev"]
		require.NoError(t, yaml.Unmarshal([]byte(text), &customization))
		scripts = customization.Spec.Customizations
	})
	return interpreter{t}
}

// call decodes the function's results into the pointers in results.
func (t interpreter) call(operation, function string, args []any, results ...any) {
	vm := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer vm.Close()
	for _, open := range []lua.LGFunction{lua.OpenPackage, lua.OpenBase, lua.OpenTable, lua.OpenString, lua.OpenMath} {
		open(vm)
	}
	require.NoError(t, vm.DoString(`
		string.gsub, string.rep, string.gmatch, setmetatable = nil, nil, nil, nil
		package.preload.kube = function() return {accuratePodRequirements = function(template) return template end} end`))
	require.NoError(t, vm.DoString(scripts[operation].LuaScript))
	var values []lua.LValue
	for _, arg := range args {
		var plain any
		t.convert(arg, &plain)
		values = append(values, script.ToLua(vm, plain))
	}
	require.NoError(t, vm.CallByParam(lua.P{Fn: vm.GetGlobal(function), NRet: len(results), Protect: true}, values...))
	for i, result := range results {
		value := vm.Get(i - len(results))
		require.NotEqual(t, lua.LNil, value, "Karmada takes nil for an error")
		t.convert(script.FromLua(value), result)
	}
}

func (t interpreter) convert(from, to any) {
	text, err := json.Marshal(from)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, to))
}

func newServer(t *testing.T, spec string) *v1alpha1.ModelServer {
	t.Helper()
	return kube.Parse[v1alpha1.ModelServer](t, "{metadata: {name: llm, namespace: team, generation: 4}, spec: {"+spec+"}}")
}

const plainPod = "template: {spec: {containers: [{name: server, ports: [{containerPort: 80}]}]}}"

func TestAReplicaNeedsWhatThePodOfTheFirstPlacementDoes(t *testing.T) {
	const pod = `template: {spec: {nodeSelector: {zone: a, gpu: any}, tolerations: [{key: spot}], containers: [
		{name: first, resources: {requests: {cpu: "1"}}}, {name: second, ports: [{containerPort: 80}], resources: {limits: {memory: 1Gi}}}]}}`
	for name, spec := range map[string]string{
		"no placement":      pod,
		"nothing to merge":  plainPod + ", placements: [{name: a, nodeSelector: {gpu: h100}, tolerations: [{key: gpu}]}]",
		"empty resources":   pod + ", placements: [{name: a, resources: {limits: {}}}]",
		"two placements":    pod + ", placements: [{name: b, nodeSelector: {gpu: h100}, tolerations: [{key: gpu}], resources: {limits: {nvidia.com/gpu: 2}}}, {name: a}]",
		"a named container": pod + ", container: second, placements: [{name: a, resources: {limits: {nvidia.com/gpu: 1}}}]",
	} {
		t.Run(name, func(t *testing.T) {
			server := newServer(t, "replicas: 3, "+spec)
			var replicas int
			var got corev1.PodTemplateSpec
			newInterpreter(t).call("replicaResource", "GetReplicas", []any{server}, &replicas, &got)
			assert.Equal(t, 3, replicas)
			want := render.Render(render.Input{Server: server}).Workloads[0].Template.Spec
			assert.Equal(t, want.NodeSelector, got.Spec.NodeSelector)
			assert.Equal(t, want.Tolerations, got.Spec.Tolerations)
			for i, container := range want.Containers {
				assert.Equal(t, container.Resources, got.Spec.Containers[i].Resources)
			}
		})
	}
}

func TestACopyGetsItsShareAndKeepsItsOwnCountOnlyWithTheLabel(t *testing.T) {
	vm := newInterpreter(t)
	var desired, retained v1alpha1.ModelServer
	vm.call("replicaRevision", "ReviseReplica", []any{newServer(t, "replicas: 3, "+plainPod), 2}, &desired)
	assert.EqualValues(t, 2, *desired.Spec.Replicas)

	for label, want := range map[string]int32{"": 2, "false": 2, "true": 7} {
		if label != "" {
			desired.Labels = map[string]string{"resourcetemplate.karmada.io/retain-replicas": label}
		} else {
			desired.Labels = nil
		}
		vm.call("retention", "Retain", []any{desired, newServer(t, "replicas: 7, "+plainPod)}, &retained)
		var report karmada.Report
		vm.call("statusReflection", "ReflectStatus", []any{retained}, &report)
		assert.Equal(t, want, report.DesiredReplicas, label)
		assert.Equal(t, new(int32(2)), report.AssignedReplicas, label)
	}
}

func TestACopyInAListedNamespaceNeverArrivesWithoutTheHubsAnnotation(t *testing.T) {
	noFault, err := json.Marshal(refdata.CheckOnHub(newServer(t, plainPod), nil))
	require.NoError(t, err)
	for _, row := range []struct{ namespace, onHub, want string }{
		{"team", "", string(noFault)}, {"123", "", string(noFault)}, {"team", "the hub's", "the hub's"}, {"unlisted", "", ""},
	} {
		server, revised := newServer(t, plainPod), v1alpha1.ModelServer{}
		server.Namespace = row.namespace
		if row.onHub != "" {
			server.Annotations = map[string]string{v1alpha1.AnnotationHubReferences: row.onHub}
		}
		newInterpreter(t).call("replicaRevision", "ReviseReplica", []any{server, 1}, &revised)
		assert.Equal(t, row.want, revised.Annotations[v1alpha1.AnnotationHubReferences], row)
	}
}

func TestDependenciesAreWhatTheControllerLooksFor(t *testing.T) {
	dependencies := func(server *v1alpha1.ModelServer) (ids []refdata.ID) {
		var listed []struct{ APIVersion, Kind, Namespace, Name string }
		newInterpreter(t).call("dependencyInterpretation", "GetDependencies", []any{server}, &listed)
		for _, d := range listed {
			assert.Equal(t, "v1 team", d.APIVersion+" "+d.Namespace)
			ids = append(ids, refdata.ID{Kind: refdata.Kind(d.Kind), Name: d.Name})
		}
		return ids
	}
	server := newServer(t, `imports: [{kind: Secret, namespace: shared, name: imported}],
		rollout: {canary: {steps: [], checks: [{name: a}, {name: b, bearerTokenSecret: {name: token, key: k}}]}},
		models: [{path: /a}, {path: /b, source: {secretName: source, signatureFrom: {configMapKeyRef: {name: signature, key: k}}}}], template: {spec: {
		serviceAccountName: account, imagePullSecrets: [{name: pull}, {name: ""}], resourceClaims: [{name: r, resourceClaimName: device}],
		volumes: [
			{name: a, configMap: {name: volume}}, {name: b, secret: {secretName: volume}}, {name: c, persistentVolumeClaim: {claimName: claim}},
			{name: d, csi: {driver: x, nodePublishSecretRef: {name: csi}, volumeAttributes: {secretName: attribute}}}, {name: e, emptyDir: {}},
			{name: f, projected: {sources: [{configMap: {name: projected}}, {secret: {name: projected, optional: true}}, {downwardAPI: {}}]}},
			{name: g, secret: {secretName: imported}}, {name: h, configMap: {name: imported}}, {name: i, secret: {secretName: volume}}],
		initContainers: [{name: a, envFrom: [{configMapRef: {name: from}}, {secretRef: {name: from}}]}],
		containers: [{name: b, env: [{name: A, value: a}, {name: B, valueFrom: {fieldRef: {fieldPath: x}}},
			{name: C, valueFrom: {configMapKeyRef: {name: key, key: k}}}, {name: D, valueFrom: {secretKeyRef: {name: key, key: k}}}]}]}}`)
	var want []refdata.ID
	for _, ref := range refdata.OfServer(server) {
		imported := ref.ID == refdata.ID{Kind: refdata.Secret, Name: "imported"}
		if slices.Contains(refdata.PropagatedKinds, ref.Kind) && !imported && !slices.Contains(want, ref.ID) {
			want = append(want, ref.ID)
		}
	}
	assert.Len(t, want, 15)
	assert.ElementsMatch(t, want, dependencies(server))

	assert.Empty(t, dependencies(newServer(t, plainPod)))
	assert.Empty(t, dependencies(newServer(t, "template: {spec: {serviceAccountName: default, containers: [{name: a}]}}")))
	assert.ElementsMatch(t, []refdata.ID{{Kind: refdata.ServiceAccount, Name: "old"}, {Kind: refdata.Secret, Name: "azure"}, {Kind: refdata.Secret, Name: "ceph"}},
		dependencies(newServer(t, `template: {spec: {serviceAccount: old, containers: [{name: a}], volumes: [
			{name: a, azureFile: {secretName: azure, shareName: s}}, {name: b, cephfs: {monitors: [m], secretRef: {name: ceph}}}]}}`)))
}

func TestHealthyMeansReadyAtTheLatestGeneration(t *testing.T) {
	for status, want := range map[string]bool{
		`{}`:                       false,
		`{observedGeneration: -1}`: false,
		`{observedGeneration: 4, conditions: [{type: Available, status: "True"}, {type: Ready, status: "False"}]}`: false,
		`{observedGeneration: 3, conditions: [{type: Ready, status: "True"}]}`:                                     false,
		`{observedGeneration: 4, conditions: [{type: Stalled, status: "False"}, {type: Ready, status: "True"}]}`:   true,
	} {
		server := newServer(t, plainPod)
		server.Status = *kube.Parse[v1alpha1.ModelServerStatus](t, status)
		var healthy bool
		newInterpreter(t).call("healthInterpretation", "InterpretHealth", []any{server}, &healthy)
		assert.Equal(t, want, healthy, status)
	}
}

// fullStatus has as many entries as a status can, each with the given message.
func fullStatus(message string) v1alpha1.ModelServerStatus {
	status := v1alpha1.ModelServerStatus{ObservedGeneration: 4, Replicas: 3, ReadyReplicas: 2}
	for kind := range strings.FieldsSeq("Ready Available Reconciling Stalled ModelVerified ReferencedDataReady QuotaGranted") {
		status.Conditions = append(status.Conditions, metav1.Condition{Type: kind, Status: "False", Reason: "ModelVerificationFailed", Message: message})
	}
	for i := range cause.MaxBlockers {
		status.Blockers = append(status.Blockers, v1alpha1.Blocker{
			Reason: fmt.Sprint("Reason", i), Message: message, Since: metav1.NewTime(time.Unix(1e9, 0)), Pods: 9, PodNames: slices.Repeat([]string{"llm-7d9f8-abcde"}, 5),
		})
		status.Warnings = append(status.Warnings, v1alpha1.Warning{Reason: "UnverifiedPath", Message: message})
	}
	for i := range 32 {
		status.Models = append(status.Models, v1alpha1.ModelStatus{
			Path: fmt.Sprint("/models/", i), Digest: "sha256:" + strings.Repeat("a", 64), Signer: "release", Revision: 2, ReadyPods: 2,
		})
	}
	return status
}

func TestAReportKeepsWhatMattersMost(t *testing.T) {
	server := newServer(t, "replicas: 3, "+plainPod)
	server.Annotations = map[string]string{"resourcetemplate.karmada.io/generation": "12"}
	server.Status = fullStatus(strings.Repeat("a", cause.MaxMessage))
	var report karmada.Report
	newInterpreter(t).call("statusReflection", "ReflectStatus", []any{server}, &report)

	kept := report.Status
	assert.Equal(t, karmada.Report{HubGeneration: 12, Generation: 4, DesiredReplicas: 3, Status: kept}, report)
	assert.Equal(t, []int64{4, 3, 2}, []int64{kept.ObservedGeneration, int64(kept.Replicas), int64(kept.ReadyReplicas)})
	assert.Len(t, kept.Conditions, 6)
	assert.Equal(t, server.Status.Conditions[0], kept.Conditions[0])
	assert.Equal(t, server.Status.Conditions[4], kept.Conditions[3])
	assert.Equal(t, server.Status.Blockers[0], kept.Blockers[0])
	assert.Equal(t, server.Status.Models[:16], kept.Models[:16], "a spec can list 16 models")
}

func TestTheReportsOfAHundredMembersFitInOneObject(t *testing.T) {
	newInterpreter(t)
	rapid.Check(t, func(r *rapid.T) {
		unit := rapid.StringOfN(rapid.RuneFrom([]rune("a \"\\<&\n\x01é…\u2028")), 1, 8, -1).Draw(r, "text")
		server := newServer(t, plainPod)
		server.Status = fullStatus(cause.Cut(strings.Repeat(unit, rapid.SampledFrom([]int{1, 20, 100, 1024}).Draw(r, "times"))))
		var report json.RawMessage
		interpreter{r}.call("statusReflection", "ReflectStatus", []any{server}, &report)
		assert.LessOrEqual(r, 100*len(report), 1_000_000)
		assert.Greater(r, len(report), 4000, "the budget is used")
	})
}
