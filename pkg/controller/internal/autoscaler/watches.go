package autoscaler

import (
	"context"
	"fmt"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	typedautoscalingv1 "k8s.io/client-go/kubernetes/typed/autoscaling/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/target"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube/fairqueue"
)

// Options are the controller's flags that concern Autoscalers.
type Options struct {
	Enabled bool
	Kinds   target.Kinds
	Allowed AllowedURLs
}

// Setup adds the reconciler to the manager. An Autoscaler is reconciled when it changes, when its next round is due, when
// an observation ends, and when a request waits at an activator. A change to its target or to a conflicting scaler triggers nothing: the next round finds it.
func Setup(ctx context.Context, mgr manager.Manager, opts Options) error {
	if opts.Enabled {
		for _, kind := range []client.Object{&v1alpha1.Autoscaler{}, &autoscalingv2.HorizontalPodAutoscaler{}} {
			if err := mgr.GetFieldIndexer().IndexField(ctx, kind, targetIndex, indexByTarget); err != nil {
				return fmt.Errorf("watching %T: %w", kind, err)
			}
		}
	}
	config := rest.CopyConfig(mgr.GetConfig())
	config.ContentType = runtime.ContentTypeJSON // A custom resource's scale does not accept protobuf.
	scales, err := typedautoscalingv1.NewForConfigAndClient(config, mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	queue := fairqueue.New()
	inBackground := func(work func(context.Context)) context.CancelFunc {
		ctx, cancel := context.WithCancel(ctx)
		go func() {
			defer cancel()
			work(ctx)
		}()
		return cancel
	}
	return queue.Build(mgr).For(&v1alpha1.Autoscaler{}).
		Watches(&v1alpha1.Autoscaler{}, fairqueue.EditsFirst(func(a *v1alpha1.Autoscaler) int64 { return a.Status.ObservedGeneration })).
		Watches(&corev1.Pod{}, autoscalersOfActivator(mgr.GetCache())).
		Complete(&reconciler{
			enabled:      opts.Enabled,
			client:       mgr.GetClient(),
			targets:      &target.Client{Kinds: opts.Kinds, REST: scales.RESTClient(), Cache: mgr.GetCache(), Uncached: mgr.GetAPIReader()},
			caller:       &caller{uncached: mgr.GetAPIReader(), allowedURLs: opts.Allowed},
			events:       kube.NewRecorder(mgr, "Scale"),
			clock:        clock.RealClock{},
			inBackground: inBackground,
			enqueue:      queue.Enqueue,
		})
}

// targetIndex finds the Autoscalers and HPAs of one target, whichever version they name it by.
const targetIndex = "target"

func indexByTarget(object client.Object) []string {
	var ref v1alpha1.ScaleTargetRef
	switch object := object.(type) {
	case *v1alpha1.Autoscaler:
		ref = object.Spec.ScaleTargetRef
	case *autoscalingv2.HorizontalPodAutoscaler:
		theirs := object.Spec.ScaleTargetRef
		ref = v1alpha1.ScaleTargetRef{APIVersion: theirs.APIVersion, Kind: theirs.Kind, Name: theirs.Name}
	}
	return []string{targetKey(ref)}
}

func targetKey(ref v1alpha1.ScaleTargetRef) string {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind().String() + "/" + ref.Name
}
