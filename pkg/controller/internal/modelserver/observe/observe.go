// Package observe reads what exists for a server.
package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Observer reads the state of servers. Calls about the same server must not run concurrently.
type Observer struct {
	cache, uncached client.Reader

	mu       sync.Mutex
	memories map[types.NamespacedName]*memory
	// policies are the network policies, by namespace.
	policies map[string][]networkingv1.NetworkPolicy
	// signers is the chart's ConfigMap, which is the same for all servers.
	signers atomic.Pointer[corev1.ConfigMap]
}

// memory keeps what was read and decoded for a server, so that the next reconcile repeats only the work on what has changed.
type memory struct {
	history       revision.History
	signers, pins atomic.Pointer[corev1.ConfigMap]
}

// New returns an Observer.
func New(cache, uncached client.Reader) *Observer {
	return &Observer{cache: cache, uncached: uncached, memories: map[types.NamespacedName]*memory{}, policies: map[string][]networkingv1.NetworkPolicy{}}
}

func (o *Observer) memoryOf(server *v1alpha1.ModelServer) *memory {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := client.ObjectKeyFromObject(server)
	if o.memories[key] == nil {
		o.memories[key] = &memory{}
	}
	return o.memories[key]
}

// Forget drops what is remembered about a server that has been deleted.
func (o *Observer) Forget(server types.NamespacedName) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.memories, server)
	delete(o.policies, server.Namespace) // Another server there reads them again.
}

// Observe reads a server's state from the cache, which must have the metadata of the add-ons' kinds and, if withGroups is true, LeaderWorkerSets.
func (o *Observer) Observe(ctx context.Context, server *v1alpha1.ModelServer, addonKinds []schema.GroupVersionKind, withGroups bool) (State, error) {
	var (
		services   corev1.ServiceList
		pods       corev1.PodList
		configMaps = metav1.PartialObjectMetadataList{TypeMeta: kube.Metadata(refdata.ConfigMap).TypeMeta}
		secrets    = metav1.PartialObjectMetadataList{TypeMeta: kube.Metadata(refdata.Secret).TypeMeta}
	)
	list := func(into workload.ObjectList) error {
		return o.cache.List(ctx, into, client.InNamespace(server.Namespace), client.MatchingFields{kube.ServerIndex: server.Name})
	}
	workloads, err := workload.Read(list)
	// A kind whose watch starts late has no index.
	listByLabel := func(into workload.ObjectList) error {
		return o.cache.List(ctx, into, client.InNamespace(server.Namespace), client.MatchingLabels{v1alpha1.LabelServer: server.Name})
	}
	var groupSets workload.List
	if withGroups && err == nil {
		groupSets, err = workload.ReadGroupSets(listByLabel)
	}
	if err := errors.Join(err, list(&services), list(&pods), list(&configMaps), list(&secrets)); err != nil {
		return State{}, fmt.Errorf("listing the server's objects: %w", err)
	}
	history, err := o.cachedHistory(ctx, server)
	if err != nil {
		return State{}, err
	}
	state := State{Server: server, Snapshots: map[string]manifest.Object{}, Imported: map[refdata.ID]manifest.Object{}}
	isActivator := func(pod corev1.Pod) bool { return manifest.Role(&pod) == v1alpha1.RoleActivator }
	for _, pod := range pods.Items {
		if isActivator(pod) {
			state.Activators = append(state.Activators, pod)
		}
	}
	state.Pods = slices.DeleteFunc(pods.Items, isActivator)
	for _, w := range append(workloads, groupSets...) {
		state.add(w.Object)
	}
	for i := range services.Items {
		state.add(&services.Items[i])
	}
	for _, copied := range slices.Concat(configMaps.Items, secrets.Items) {
		if from := copied.Labels[v1alpha1.LabelImportedFrom]; from != "" {
			state.Imported[refdata.ID{Kind: refdata.Kind(copied.Kind), Namespace: from, Name: copied.Name}] = &copied
		} else if copied.Kind == string(refdata.ConfigMap) && copied.Annotations[v1alpha1.AnnotationSnapshotOf] != "" && manifest.BelongsTo(&copied, server) {
			state.Snapshots[copied.Name] = &copied
		}
	}
	for _, kind := range addonKinds {
		var addons metav1.PartialObjectMetadataList
		addons.SetGroupVersionKind(kind)
		if err := listByLabel(&addons); err != nil {
			return State{}, fmt.Errorf("listing %s: %w", kind.Kind, err)
		}
		for i := range addons.Items {
			state.add(&addons.Items[i])
		}
	}
	state.Revisions = revision.NewState(server, history, state.Objects)
	return state, nil
}
