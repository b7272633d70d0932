package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// PolicyMetadata returns an empty object for reading only the metadata of a NetworkPolicy.
func PolicyMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: "NetworkPolicy"}}
}

// NetworkPolicies returns a namespace's policies, which must not be changed. The cache has only their
// resource versions, since most namespaces have no server. They are read from the API server when one changes.
func (o *Observer) NetworkPolicies(ctx context.Context, namespace string) ([]networkingv1.NetworkPolicy, error) {
	cached := metav1.PartialObjectMetadataList{TypeMeta: PolicyMetadata().TypeMeta}
	if err := o.cache.List(ctx, &cached, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil || len(cached.Items) == 0 {
		return nil, err
	}
	o.mu.Lock()
	known := o.policies[namespace]
	o.mu.Unlock()
	sameVersion := func(p networkingv1.NetworkPolicy, c metav1.PartialObjectMetadata) bool {
		return p.ResourceVersion == c.ResourceVersion
	}
	slices.SortFunc(cached.Items, func(a, b metav1.PartialObjectMetadata) int { return cmp.Compare(a.Name, b.Name) }) // As the API server lists them.
	if slices.EqualFunc(known, cached.Items, sameVersion) {
		return known, nil
	}
	var list networkingv1.NetworkPolicyList
	if err := o.uncached.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("reading the namespace's network policies: %w", err)
	}
	for i, p := range list.Items {
		list.Items[i].ObjectMeta = metav1.ObjectMeta{Name: p.Name, ResourceVersion: p.ResourceVersion}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.policies[namespace] = list.Items
	return list.Items, nil
}
