// Package catalog decides which ModelServer has each model's name.
package catalog

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Grants has the names that each namespace may claim. One that ends in "*" stands for all that begin like it.
type Grants map[string][]string

func (g Grants) allow(namespace, name string) bool {
	return slices.ContainsFunc(g[namespace], func(grant string) bool {
		prefix, isPrefix := strings.CutSuffix(grant, "*")
		return grant == name || isPrefix && strings.HasPrefix(name, prefix)
	})
}

// Server is the little that a router keeps of a ModelServer.
type Server struct {
	metav1.ObjectMeta

	Names []string
	// URL is nil while the server has no Service.
	URL *url.URL
	// Reason says why the server cannot answer, as far as its status knows.
	Reason string
}

// ServerOf leaves out the status's messages, which may quote a tenant's log.
func ServerOf(from *v1alpha1.ModelServer) *Server {
	server := &Server{Reason: "Unavailable"}
	server.Namespace, server.Name, server.ResourceVersion, server.CreationTimestamp = from.Namespace, from.Name, from.ResourceVersion, from.CreationTimestamp
	if from.DeletionTimestamp == nil {
		server.Names = from.Spec.ServedModels
	}
	// Whoever can write a status must not lead the router out of that namespace.
	if address, err := url.Parse(from.Status.URL); err == nil && strings.HasSuffix(address.Hostname(), "."+from.Namespace+".svc") {
		server.URL = address
	}
	for _, kind := range []string{v1alpha1.ConditionAvailable, v1alpha1.ConditionModelVerified} {
		if c := meta.FindStatusCondition(from.Status.Conditions, kind); c != nil && c.Status == metav1.ConditionFalse {
			server.Reason = c.Reason
		}
	}
	return server
}

// Why a claim is ignored.
const (
	NotGranted = "NotGranted"
	Taken      = "Taken"
)

// Ignored is a name that a server claims and does not get.
type Ignored struct{ Namespace, Server, Name, Reason string }

// Catalog is not changed once it is made.
type Catalog struct {
	Servers map[string]*Server
	Ignored []Ignored
}

// New gives each name to the oldest server that may claim it.
func New(servers []*Server, grants Grants) *Catalog {
	slices.SortFunc(servers, func(a, b *Server) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	c := &Catalog{Servers: map[string]*Server{}}
	for _, server := range servers {
		for _, name := range server.Names {
			switch {
			case !grants.allow(server.Namespace, name):
				c.Ignored = append(c.Ignored, Ignored{server.Namespace, server.Name, name, NotGranted})
			case c.Servers[name] != nil:
				c.Ignored = append(c.Ignored, Ignored{server.Namespace, server.Name, name, Taken})
			default:
				c.Servers[name] = server
			}
		}
	}
	return c
}
