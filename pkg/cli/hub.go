package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/karmada"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

var errRevisionsInMembers = negativeResult{errors.New("this is a Karmada hub, and revisions belong to its member clusters; " +
	"run this command against a member, or undo a change for all of them by applying the earlier spec here")}

// isHub reports whether the client's API server is a Karmada hub's.
func isHub(c client.Client) bool {
	_, err := c.RESTMapper().RESTMapping(karmada.BindingKind.GroupKind(), karmada.BindingKind.Version)
	return err == nil
}

// isOnHub is [isHub] for a server that has been read. A status with a revision is not a hub's, which saves asking.
func isOnHub(c client.Client, server *v1alpha1.ModelServer) bool {
	return server.Status.LatestRevision == 0 && isHub(c)
}

// readHistory returns the server's revisions. On a hub, it says where they are.
func (s *session) readHistory(ctx context.Context) (revision.History, error) {
	if isOnHub(s.client, s.server) {
		return nil, errRevisionsInMembers
	}
	var list v1alpha1.ModelServerRevisionList
	if err := s.client.List(ctx, &list, client.InNamespace(s.server.Namespace), client.MatchingLabels{v1alpha1.LabelServer: s.server.Name}); err != nil {
		return nil, fmt.Errorf("listing revisions: %w", err)
	}
	return revision.History{}.Updated(s.server, list.Items), nil
}

// addClusterGaps names each member cluster that may serve a model which the hub's status does not list.
func (r *modelsReport) addClusterGaps(server *v1alpha1.ModelServer) {
	for _, c := range server.Status.Clusters {
		listed := 0
		for _, m := range server.Status.Models {
			if slices.Contains(m.ClusterNames, c.Name) {
				listed++
			}
		}
		switch {
		case c.Reason == v1alpha1.ReasonClusterUnreachable, c.Reason == v1alpha1.ReasonApplyFailed && !c.Available:
			r.addGap(server, fmt.Sprintf("the hub does not know what the cluster %q serves (%s)", c.Name, c.Reason))
		case c.ReadyReplicas > 0 && listed < len(server.Spec.Models):
			r.addGap(server, fmt.Sprintf("the hub does not list every model of the cluster %q; ask that cluster", c.Name))
		}
	}
}
