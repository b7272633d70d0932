package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Set is a list of objects from one namespace, in which no two have the same [ID].
type Set []Object

func (s Set) index(like Object) int {
	id := ID(like)
	return slices.IndexFunc(s, func(object Object) bool { return ID(object) == id })
}

// Find returns the object that has the same kind and name, or nil.
func (s Set) Find(like Object) Object {
	if i := s.index(like); i >= 0 {
		return s[i]
	}
	return nil
}

// FindSameOrigin is [Set.Find], except that an add-on's object matches only another add-on's.
func (s Set) FindSameOrigin(like Object) Object {
	if found := s.Find(like); found != nil && IsAddon(found) == IsAddon(like) {
		return found
	}
	return nil
}

// With returns a copy of the set that has the object, in place of any with the same kind and name.
func (s Set) With(object Object) Set {
	if i := s.index(object); i >= 0 {
		return slices.Replace(slices.Clone(s), i, i+1, object)
	}
	return append(slices.Clip(s), object)
}

// Services returns the Services in the set.
func (s Set) Services() []*corev1.Service { return OfType[*corev1.Service](s) }

// WithRole returns the extra objects of one role.
func (s Set) WithRole(role string) Set {
	return slices.DeleteFunc(slices.Clone(s), func(object Object) bool { return Role(object) != role })
}

// HasClientAffinity reports whether a Service keeps each client on one pod.
func (s Set) HasClientAffinity() bool {
	return slices.ContainsFunc(s.Services(), func(service *corev1.Service) bool {
		return service.Spec.SessionAffinity == corev1.ServiceAffinityClientIP
	})
}
