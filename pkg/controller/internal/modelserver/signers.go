package modelserver

import (
	"context"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

var signersCopy = podCopy{what: "named signers", name: names.SignersCopy, neededBy: v1alpha1.AnnotationSigners, changedAt: "modelkeel.dev/signers-changed-at"}

// syncSigners keeps the server's copy of its named signers equal to the chart's, and has the pods reload it after a change.
// It returns the names of all signers that the chart trusts, or nil if it did not read them.
func (p *pass) syncSigners(ctx context.Context) (trusted []string) {
	live, err := p.observer.SignersCopy(ctx, p.server)
	if err != nil {
		p.recordReadError(err)
		return nil
	}
	needed := signersInUse(p.observed)
	if len(needed) == 0 && live == nil {
		return nil
	}
	if len(needed) == 0 && !slices.ContainsFunc(p.revisions.History, func(kept *revision.Revision) bool { return slices.Contains(kept.ConfigMaps, live.Name) }) {
		p.check(p.applier.Delete(ctx, p.server, live), "deleting the copy of the signers")
		return nil
	}
	source, err := p.observer.Signers(ctx, client.ObjectKey{Namespace: p.Namespace, Name: p.Signers})
	switch {
	case err != nil:
		p.recordReadError(err)
		return nil
	case source == nil && live == nil:
		p.recordCauses(cause.New(v1alpha1.ReasonSourceNotFound,
			"the chart's ConfigMap %q in the namespace %q, which has the named signers, does not exist; install the chart again", p.Signers, p.Namespace))
		return nil
	case source == nil:
		return nil // An uninstall deletes the ConfigMap before the controller has stopped, and must withdraw no signer.
	}
	trusted, copied := []string{}, map[string]string{}
	for name, signer := range source.Data {
		if signer == "" {
			continue // It is withdrawn.
		}
		trusted = append(trusted, name)
		if slices.Contains(needed, name) {
			copied[name] = signer
		}
	}
	p.syncCopy(ctx, signersCopy, live, copied)
	return trusted
}

// signersInUse returns the names of the spec's signers, and of those that pods of other revisions still need.
func signersInUse(observed observe.State) []string {
	needed := names.Signers(observed.Server)
	for _, w := range append(workload.In(observed.Objects), observed.Revisions.Newest().Workloads()...) {
		needed = append(needed, strings.Fields(w.Template.Annotations[v1alpha1.AnnotationSigners])...)
	}
	for i := range observed.Pods {
		if pod := &observed.Pods[i]; !podstate.Dead(pod) {
			needed = append(needed, strings.Fields(pod.Annotations[v1alpha1.AnnotationSigners])...)
		}
	}
	return needed
}
