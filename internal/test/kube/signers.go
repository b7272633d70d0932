package kube

import (
	"context"
	"encoding/json"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// NamedSigner adds a signer for this test alone to the chart's ConfigMap, as a `helm upgrade` would.
// The function that it returns replaces the signer or, with nil, withdraws it.
func (s *Space) NamedSigner(cluster client.Client, first v1alpha1.Signer) (named v1alpha1.Signer, set func(*v1alpha1.Signer)) {
	s.Helper()
	return v1alpha1.Signer{Name: s.Namespace}, s.Trust(cluster, s.Namespace, first)
}

// Trust is [Space.NamedSigner] under a given name, which no parallel test may use.
func (s *Space) Trust(cluster client.Client, name string, first v1alpha1.Signer) (set func(*v1alpha1.Signer)) {
	s.Helper()
	write := func(value *string) {
		s.Helper()
		patch, err := json.Marshal(map[string]map[string]*string{"data": {name: value}})
		require.NoError(s, err)
		signers := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "modelkeel", Name: "modelkeel-signers"}}
		require.NoError(s, cluster.Patch(context.WithoutCancel(s.Context()), signers, client.RawPatch(types.MergePatchType, patch)))
	}
	set = func(signer *v1alpha1.Signer) {
		s.Helper()
		if signer == nil {
			write(new(""))
			return
		}
		data, err := json.Marshal(signer)
		require.NoError(s, err)
		write(new(string(data)))
	}
	set(&first)
	s.Cleanup(func() { write(nil) })
	return set
}
