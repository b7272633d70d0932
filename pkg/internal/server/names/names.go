// Package names derives the names of what is made for a server.
package names

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/fingerprint"
)

// Deployment returns "<server>-<placement>-<hash of the two>".
func Deployment(server, placement string) string {
	return derive(server, placement, server+"/"+placement)
}

// maxGroupSetLength leaves room in a label's value for what LeaderWorkerSet and a StatefulSet append: a group's index and a hash.
const maxGroupSetLength = 45

// GroupSet returns the name of a placement's LeaderWorkerSet. It is also that of a Service, so it begins with a letter.
// Each size has its own, since LeaderWorkerSet would recreate a group of an earlier template with the new size.
func GroupSet(server, placement string, size int32) string {
	identity := fmt.Sprintf("%s/%s groups of %d", server, placement, size)
	if server[0] < 'a' {
		server = "g" + server
	}
	return shorten(server+"-"+placement, identity, maxGroupSetLength)
}

// CanaryDeployment returns "<server>-<placement>-canary-<hash of the two and the revision>".
func CanaryDeployment(server, placement string, revision int64) string {
	return derive(server, placement+"-canary", fmt.Sprintf("%s/%s canary %d", server, placement, revision))
}

// Activator returns the name of the activator's Deployment.
func Activator(server string) string { return derive(server, "activator", server+" activator") }

// CanaryService returns "<service>-canary".
func CanaryService(service string) string { return withSuffix(service, "canary") }

// DirectService returns "<service>-direct", which is the Service that the activator forwards to.
func DirectService(service string) string { return withSuffix(service, "direct") }

// withSuffix shortens a name that would be too long, and adds a hash to it.
func withSuffix(service, suffix string) string {
	if name := service + "-" + suffix; len(name) <= validation.DNS1035LabelMaxLength {
		return name
	}
	return derive(service, suffix, service+" "+suffix)
}

// Snapshot returns "<server>-<configmap>-<hash of the two and the content>".
func Snapshot(server, configMap, content string) string {
	return derive(server, configMap, fmt.Sprintf("%s/%s/%s", server, configMap, content))
}

// SignersCopy returns the name of the ConfigMap with a server's named signers.
func SignersCopy(server string) string { return derive(server, "signers", server+" signers") }

// Pins returns the name of the ConfigMap that gives a server's pods their pins.
func Pins(server string) string { return derive(server, "pins", server+" pins") }

// Recheck returns the name of the ConfigMap that tells a server's fetchers to hash the cached files again.
func Recheck(server string) string { return derive(server, "recheck", server+" recheck") }

// Signers returns the named signers of a server's models, sorted.
func Signers(server *v1alpha1.ModelServer) (signers []string) {
	for _, model := range server.Spec.Models {
		if model.Signer.Name != "" {
			signers = append(signers, model.Signer.Name)
		}
	}
	slices.Sort(signers)
	return slices.Compact(signers)
}

// derive returns a name of at most 63 characters that ends in a hash of identity.
// The name has no dots, because it may become part of a pod's host name.
func derive(server, part, identity string) string {
	return shorten(server+"-"+part, identity, validation.DNS1123LabelMaxLength)
}

func shorten(stem, identity string, length int) string {
	suffix := "-" + fingerprint.Of(identity)[:8]
	stem = strings.ReplaceAll(stem[:min(len(stem), length-len(suffix))], ".", "-")
	return strings.TrimRight(stem, "-") + suffix
}

// Service returns the name of the server's Service.
func Service(server *v1alpha1.ModelServer) string {
	return cmp.Or(server.Spec.Service.Name, strings.ReplaceAll(server.Name, ".", "-"))
}

// Revision returns "<server>-<number>".
func Revision(server string, number int64) string {
	return server + "-" + strconv.FormatInt(number, 10)
}
