package manifest

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// AppliedRevision returns the number of the revision that an object was last applied from, or 0.
func AppliedRevision(object metav1.Object) int64 {
	// The limit of 40 bits keeps an annotation that was edited by hand from using up the revision numbers.
	number, err := strconv.ParseUint(object.GetAnnotations()[v1alpha1.AnnotationRevision], 10, 40)
	if err != nil {
		return 0
	}
	return int64(number)
}

// BelongsTo reports whether an object was made for the server. That includes one
// restored from a backup, whose owner reference is gone or names an earlier UID.
func BelongsTo(object metav1.Object, server *v1alpha1.ModelServer) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil {
		return object.GetLabels()[v1alpha1.LabelServer] == server.Name && AppliedRevision(object) > 0
	}
	return owner.Name == server.Name && IsServer(owner)
}

// IsServer reports whether an owner is a ModelServer.
func IsServer(owner *metav1.OwnerReference) bool {
	return owner.Kind == v1alpha1.KindModelServer && owner.APIVersion == v1alpha1.GroupVersion.String()
}

// Owner returns the owner reference of everything that is made for the server.
// It blocks the server's deletion, so that a foreground deletion ends only when the pods are gone.
func Owner(server *v1alpha1.ModelServer) metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.KindModelServer,
		Name: server.Name, UID: server.UID, Controller: new(true), BlockOwnerDeletion: new(true),
	}
}
