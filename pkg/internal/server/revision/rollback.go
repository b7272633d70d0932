package revision

import (
	"fmt"
	"maps"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// requestedRollback returns the draft that the server's annotation asks for, if any, or why it is refused.
func requestedRollback(in Input) (Draft, error) {
	request, err := PendingRequest(in.Server, in.Revisions)
	if request == nil {
		return Draft{}, err
	}
	if err := request.Check(in.Revisions.Numbers()); err != nil {
		return Draft{}, err
	}
	target := in.Revisions.Find(request.To)
	draft, err := rollbackTo(in, target, v1alpha1.ReasonRequested, "the annotation "+v1alpha1.AnnotationRollbackTo+" asked for it")
	if target.Spec.RollbackOf == 0 && target.Spec.InputHash == in.InputHash {
		draft.Rollback = nil // Going back to what the spec says ends a rollback.
	}
	return draft, err
}

// CallForRollback reports whether the server wants a rollback after such failures. A failed canary is always rolled back.
func CallForRollback(server *v1alpha1.ModelServer, failures []cause.Cause) bool {
	return len(failures) > 0 && (server.Spec.Rollout.OnFailure == v1alpha1.OnFailureRollback || failures[0].Reason == v1alpha1.ReasonCanaryFailed)
}

// OnFailure returns the automatic rollback that the latest revision's failures call for, if any.
// If one is called for but cannot be made, it returns the cause.
func OnFailure(in Input, failures []cause.Cause) (draft Draft, refusals []cause.Cause) {
	latest, target := in.Revisions.Latest(), in.Revisions.lastServed()
	switch {
	case !CallForRollback(in.Server, failures),
		!in.Revisions.UpToDate(in.InputHash), // The user has already changed the spec again.
		latest.Served,
		latest.Spec.RollbackOf != 0,
		target == nil:
		return Draft{}, nil
	}
	i := slices.IndexFunc(failures, func(failure cause.Cause) bool { return rollbackMayCure(failure, latest, target) })
	if i < 0 {
		return Draft{}, nil
	}
	draft, err := rollbackTo(in, target, failures[i].Reason, failures[i].Message)
	if err != nil {
		return Draft{}, []cause.Cause{cause.New(v1alpha1.ReasonRollbackUnavailable,
			"revision %d has failed, but cannot be rolled back automatically: %v; correct the spec", latest.Spec.Revision, err)}
	}
	return draft, nil
}

// rollbackMayCure is false if the failure is that of pods which the target would run unchanged.
func rollbackMayCure(failure cause.Cause, failed, target *Revision) bool {
	if failure.Priority() >= cause.Fatal {
		return true // One of the revision's objects could not be applied.
	}
	before, after := target.Workloads(), failed.Workloads()
	newTemplate := slices.ContainsFunc(after, func(w *workload.Workload) bool {
		affected := failure.Placement == "" || failure.Placement == w.Placement
		return affected && !slices.Contains(target.templateHashes, w.TemplateHash())
	})
	// Pods that merely wait, as for a node, may do so because the revision has moved replicas between placements.
	newWeights := !maps.Equal(before.Weights(), after.Weights())
	return newTemplate || newWeights && failure.Priority() < cause.Serious
}

// rollbackTo returns a draft with the target's content, or why the target cannot run again.
func rollbackTo(in Input, target *Revision, reason, message string) (Draft, error) {
	number := target.Spec.Revision
	phases, err := DecodePhases(target.ModelServerRevision)
	if err != nil {
		return Draft{}, err
	}
	for _, name := range target.Snapshots {
		if !in.AvailableSnapshots.Has(name) {
			return Draft{}, fmt.Errorf("revision %d needs the ConfigMap %q, a snapshot that has been deleted", number, name)
		}
	}
	spec := target.Server()
	if violation := policyViolation(in.Verification, WorkloadsIn(phases), spec); violation != "" {
		return Draft{}, fmt.Errorf("this namespace requires verification, and revision %d %s", number, violation)
	}
	return Draft{Source: FromHistory, Phases: phases, Server: spec, Rollback: &v1alpha1.Rollback{
		To: number, From: in.Revisions.Highest, InputHash: in.InputHash, Reason: reason, Message: message,
	}}, nil
}

// restoreRollback replaces the revision of a rollback that still holds, after someone has deleted that revision.
// The content comes from the rollback's target or, if that is gone too, from the objects that run.
func restoreRollback(in Input, rollback *v1alpha1.Rollback) Draft {
	if target := in.Revisions.Find(rollback.To); target != nil {
		if phases, err := DecodePhases(target.ModelServerRevision); err == nil {
			return Draft{Source: FromHistory, Phases: phases, Server: target.Server(), Rollback: rollback}
		}
	}
	rolledBack := func(object manifest.Object) bool { return manifest.AppliedRevision(object) > rollback.From }
	if !slices.ContainsFunc(workload.In(in.Objects), func(w *workload.Workload) bool { return rolledBack(w.Object) }) {
		return Draft{} // The workloads still have the content that the rollback was to undo.
	}
	live := slices.DeleteFunc(slices.Clone(in.Objects), func(object manifest.Object) bool { return manifest.IsAddon(object) && !rolledBack(object) })
	return Draft{Source: FromLiveObjects, LiveObjects: live, Rollback: rollback}
}
