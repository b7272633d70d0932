package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// effect says how far a restart or a refetch reaches, if it does not simply replace every pod.
type effect struct {
	// Canary is true if the new revision begins as a canary, and EndsCanary if it skips the rest of a canary that ran.
	Canary     bool `json:"canary,omitempty"`
	EndsCanary bool `json:"endsCanary,omitempty"`
	// ScaledToZero is true if no pod starts now.
	ScaledToZero bool `json:"scaledToZero,omitempty"`
	// Suspended is true if that is because of spec.suspend.
	Suspended bool `json:"suspended,omitempty"`
}

// effectOn compares a server from before a command with the same server once the controller has acted.
func effectOn(before, after *v1alpha1.ModelServer) effect {
	runsCanary := func(s *v1alpha1.ModelServer) bool {
		return s.Status.Canary != nil && s.Status.Canary.Phase == v1alpha1.CanaryPhaseRunning
	}
	return effect{
		Canary: runsCanary(after), EndsCanary: runsCanary(before) && after.Status.Canary == nil,
		ScaledToZero: manifest.Replicas(after) == 0, Suspended: after.Spec.Suspend,
	}
}

// describe picks one of a command's texts: for all pods, for a canary's, or for a server at zero.
func (e effect) describe(name, all, canary, zero string) string {
	text := all
	switch {
	case e.Suspended:
		text = "is suspended; the change takes effect once spec.suspend is false"
	case e.ScaledToZero && e.Canary:
		text = "is scaled to zero; its canary begins at step 1, and waits for requests"
	case e.ScaledToZero:
		text = zero
	case e.Canary:
		text = canary + "; the stable pods stay until the canary is promoted"
	}
	if e.EndsCanary {
		text += "; that ends its canary, so the canary's spec rolls out without the remaining steps"
	}
	return "modelserver/" + name + " " + text
}

type restartResult struct {
	Name        string `json:"name"`
	RestartedAt string `json:"restartedAt"`
	effect
}

func (r restartResult) String() string {
	return r.describe(r.Name, "is restarting", "is restarting only its canary, from step 1", "is scaled to zero, so it has no pod to restart")
}

func restartCommand(out *output) *cobra.Command {
	cmd := &cobra.Command{Use: "restart NAME", Short: "Replace a ModelServer's pods with a new rollout", Args: oneArgument(serverArgument)}
	return onServer(cmd, func(s *session, _ []string) error {
		// A restart changes the server's inputs, which would bring back what the rollback undid.
		if held := s.server.Status.Rollback; held != nil {
			return negativeResult{fmt.Errorf("a restart would end the rollback to revision %d and roll out the spec again; "+
				"correct the spec first, or delete the pods", held.To)}
		}
		before := s.server.DeepCopy()
		now, err := s.rollOutAgain(cmd.Context(), "restart", v1alpha1.AnnotationRestartedAt)
		if err != nil {
			return err
		}
		return out.print(cmd.OutOrStdout(), restartResult{s.server.Name, now, effectOn(before, s.server)})
	})
}

type refetchResult struct {
	Name        string `json:"name"`
	RefetchedAt string `json:"refetchedAt"`
	// EndsRollback is true if a rollback held, so that the rest of the spec rolls out too.
	EndsRollback bool `json:"endsRollback,omitempty"`
	effect
}

func (r refetchResult) String() string {
	text := r.describe(r.Name, "is rolling out what its sources have now", "is trying what its sources have now in a canary, from step 1",
		"is scaled to zero, so its next pod fetches what its sources have then")
	if r.EndsRollback {
		text += "; that ends its rollback"
	}
	return text
}

func refetchCommand(out *output) *cobra.Command {
	cmd := &cobra.Command{Use: "refetch NAME", Short: "Roll out the models that a ModelServer's sources have now", Args: oneArgument(serverArgument)}
	return onServer(cmd, func(s *session, _ []string) error {
		if !slices.ContainsFunc(s.server.Spec.Models, manifest.NeedsPin) {
			return negativeResult{fmt.Errorf("modelserver/%s has no source without a digest, so a refetch would change nothing; "+
				"to take another model, change its digest or its path", s.server.Name)}
		}
		before := s.server.DeepCopy()
		now, err := s.rollOutAgain(cmd.Context(), "refetch", v1alpha1.AnnotationRefetchedAt)
		if err != nil {
			return err
		}
		return out.print(cmd.OutOrStdout(), refetchResult{s.server.Name, now, before.Status.Rollback != nil, effectOn(before, s.server)})
	})
}

// revisionWait is how long the controller may take to make a revision.
const revisionWait = 30 * time.Second

// rollOutAgain makes a revision by writing the present time into an annotation, and returns that time.
func (s *session) rollOutAgain(ctx context.Context, command, annotation string) (string, error) {
	for _, b := range s.server.Status.Blockers {
		if b.Reason == v1alpha1.ReasonInvalidSpec && isCurrent(s.server) {
			return "", negativeResult{fmt.Errorf("a %s cannot roll out while the spec is invalid: %s", command, oneLine(b.Message))}
		}
	}
	now := time.Now().UTC().Format(time.RFC3339Nano)
	before, onHub := s.server.Status.LatestRevision, isOnHub(s.client, s.server)
	if err := s.annotate(ctx, annotation, now); err != nil {
		return "", err
	}
	// An annotation leaves the generation as it is, so nothing else would keep a script from taking the old Ready for the new one.
	err := s.await(ctx, revisionWait, func() bool {
		status := s.server.Status
		// Only the new revision's status tells what becomes of a canary. A stalled server may get no revision.
		awaitsCanary := status.Canary != nil && !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled)
		return onHub || status.LatestRevision > before || !awaitsCanary && !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady)
	})
	if err != nil {
		return "", fmt.Errorf("the %s is requested and may still happen, but the controller has not acted on it; check that the controller runs: %w", command, err)
	}
	return now, nil
}
