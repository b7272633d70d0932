package kube

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/api/resource/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

func TestAClaimTemplateIsLookedUpInTheVersionThatTheClusterHas(t *testing.T) {
	api := fake.NewFakeClient(&v1beta1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "h100"}})
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{v1beta1.SchemeGroupVersion})
	found := func(name string) bool {
		id := refdata.ID{Kind: refdata.ResourceClaimTemplate, Name: name}
		sources, err := NewReferenceReader(nil, api, mapper).Read(t.Context(), &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{Namespace: "ml"}}, []refdata.ID{id})
		require.NoError(t, err)
		return sources[id].Found
	}
	assert.True(t, found("misspelt"), "a cluster without the API blocks nothing")

	mapper.Add(v1beta1.SchemeGroupVersion.WithKind("ResourceClaimTemplate"), meta.RESTScopeNamespace)
	assert.True(t, found("h100"))
	assert.False(t, found("misspelt"))
}
