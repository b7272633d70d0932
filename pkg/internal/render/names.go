package render

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/fingerprint"
)

// DerivedName returns "<server>-<part>-<hash of identity>", cut to 63
// characters before the hash. It has no dots, as it ends up in pods' host names.
func DerivedName(server, part, identity string) string {
	suffix := "-" + fingerprint.Of(identity)[:8]
	stem := strings.ReplaceAll(server+"-"+part, ".", "-")
	stem = stem[:min(len(stem), validation.DNS1123LabelMaxLength-len(suffix))]
	return strings.TrimRight(stem, "-") + suffix
}

func serviceName(server *v1alpha1.ModelServer) string {
	return cmp.Or(server.Spec.Service.Name, strings.ReplaceAll(server.Name, ".", "-"))
}
