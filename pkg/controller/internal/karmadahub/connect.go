package karmadahub

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/karmada"
)

// The lease is on the hub, so that there is one leader even if several clusters run a hub controller. The chart creates it.
const (
	LeaseNamespace = "kube-system"
	LeaseName      = "modelkeel-hub"
)

const (
	checkTimeout = 10 * time.Second
	secretAdvice = "the Secret in karmada.hubController.kubeconfigSecret needs a working kubeconfig for the Karmada API server, under the key kubeconfig"
)

// Connect reads the hub's kubeconfig, and checks that it leads to a hub where the controller can list all that it watches.
// Without that check a fault would only show as caches that never sync.
func Connect(ctx context.Context, kubeconfig string, opts Options) (*rest.Config, error) {
	// Unlike the usual loader, this never falls back to the pod's own cluster.
	loaded, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}).Load()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", secretAdvice, err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*loaded, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("%s: %s is empty, or has no current-context", secretAdvice, kubeconfig)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", secretAdvice, err)
	}
	impatient := rest.CopyConfig(config)
	impatient.Timeout, impatient.QPS = checkTimeout, -1
	hub, err := client.New(impatient, client.Options{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", secretAdvice, err)
	}
	list := func(kind schema.GroupVersionKind, namespace string) error {
		objects := &metav1.PartialObjectMetadataList{}
		objects.SetGroupVersionKind(kind)
		return hub.List(ctx, objects, client.InNamespace(namespace), client.Limit(1))
	}
	servers := v1alpha1.GroupVersion.WithKind(v1alpha1.KindModelServer)
	for _, kind := range []schema.GroupVersionKind{karmada.BindingKind, karmada.ClusterKind, servers} {
		switch err := list(kind, metav1.NamespaceAll); {
		case meta.IsNoMatchError(err) && kind != servers:
			return nil, fmt.Errorf("%s is not a Karmada API server, as it has no kind %s; %s", config.Host, kind.GroupKind(), secretAdvice)
		case meta.IsNoMatchError(err), apierrors.IsForbidden(err):
			return nil, fmt.Errorf("install the chart on %s with karmada.apiServer: true, and use the token of its ServiceAccount in the kubeconfig: %w", config.Host, err)
		case err != nil:
			return nil, fmt.Errorf("cannot use the hub at %s; it must be up, and %s: %w", config.Host, secretAdvice, err)
		}
	}
	for _, namespace := range opts.Namespaces {
		for _, kind := range opts.referencedKinds() {
			if err := list(kube.Metadata(kind).GroupVersionKind(), namespace); err != nil {
				return nil, fmt.Errorf("karmada.namespaces must list %q in the release on the Karmada API server too: %w", namespace, err)
			}
		}
	}
	return config, nil
}
