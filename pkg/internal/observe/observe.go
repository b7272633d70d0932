// Package observe reads what exists for a server.
package observe

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
)

// ServerIndex is the name of the cache's index on the server label.
const ServerIndex = "server"

// IndexByServer computes [ServerIndex].
func IndexByServer(object client.Object) []string {
	return []string{object.GetLabels()[v1alpha1.LabelServer]}
}

// World is what exists for one server.
type World struct {
	History History
	// Objects are all that was applied for it, whichever revision holds them now.
	Objects []manifest.Object
	Pods    []corev1.Pod
}

// Look reads a server's world from the cache.
func Look(ctx context.Context, cache client.Reader, server *v1alpha1.ModelServer) (*World, error) {
	var (
		revisions   v1alpha1.ModelServerRevisionList
		deployments appsv1.DeploymentList
		services    corev1.ServiceList
		pods        corev1.PodList
	)
	for _, list := range []client.ObjectList{&revisions, &deployments, &services, &pods} {
		if err := cache.List(ctx, list, client.InNamespace(server.Namespace), client.MatchingFields{ServerIndex: server.Name}); err != nil {
			return nil, fmt.Errorf("listing %T: %w", list, err)
		}
	}
	w := &World{History: newHistory(server, revisions.Items), Pods: pods.Items}
	for i := range deployments.Items {
		w.add(server, &deployments.Items[i])
	}
	for i := range services.Items {
		w.add(server, &services.Items[i])
	}
	return w, nil
}

func (w *World) add(server *v1alpha1.ModelServer, object manifest.Object) {
	if manifest.Belongs(object, server) {
		w.Objects = append(w.Objects, object)
	}
}

// Update replaces what was read of an object with what a write returned.
func (w *World) Update(object manifest.Object) {
	for i, old := range w.Objects {
		if manifest.ID(old) == manifest.ID(object) {
			w.Objects[i] = object
			return
		}
	}
	w.Objects = append(w.Objects, object)
}

// Deployments returns the Deployments among the objects.
func (w *World) Deployments() []*appsv1.Deployment {
	return manifest.All[*appsv1.Deployment]([]manifest.Phase{{Objects: w.Objects}})
}

// HighestMark returns the highest revision number on an object.
func (w *World) HighestMark() int64 {
	var highest int64
	for _, object := range w.Objects {
		highest = max(highest, manifest.Mark(object))
	}
	return highest
}
