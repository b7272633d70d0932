package kube

import (
	"fmt"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Clusters describes each member cluster in a hub's status, as "member1 1/2 Unschedulable".
func Clusters(server *v1alpha1.ModelServer) (clusters []string) {
	for _, c := range server.Status.Clusters {
		clusters = append(clusters, fmt.Sprintf("%s %d/%d %s", c.Name, c.ReadyReplicas, c.Replicas, c.Reason))
	}
	return clusters
}

// ClusterReasons describes each blocker in a hub's status, as "member1 Unschedulable".
func ClusterReasons(server *v1alpha1.ModelServer) (reasons []string) {
	for _, b := range server.Status.Blockers {
		reasons = append(reasons, b.Cluster+" "+b.Reason)
	}
	return reasons
}
