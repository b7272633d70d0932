package autoscaler

import (
	"encoding/json"
	"errors"
	"math"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/decide"
)

// fleet describes the target to a webhook. The word is Agones'.
type fleet struct {
	metav1.ObjectMeta
	replicas, readyPods int32
	// load is nil if the Autoscaler has no spec.load.
	load *decide.Load
}

// review is Agones' FleetAutoscaleReview.
type review struct {
	Request  *reviewRequest  `json:"request"`
	Response *reviewResponse `json:"response"`
}

type reviewRequest struct {
	UID         types.UID         `json:"uid"`
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	Status      fleetStatus       `json:"status"`
}

type fleetStatus struct {
	Replicas          int32                   `json:"replicas"`
	ReadyReplicas     int32                   `json:"readyReplicas"`
	ReservedReplicas  int32                   `json:"reservedReplicas"`
	AllocatedReplicas int32                   `json:"allocatedReplicas"`
	Counters          map[string]fleetCounter `json:"counters,omitempty"`
}

type fleetCounter struct {
	Count    int64 `json:"count"`
	Capacity int64 `json:"capacity"`
}

type reviewResponse struct {
	UID      types.UID `json:"uid"`
	Scale    bool      `json:"scale"`
	Replicas *int64    `json:"replicas"`
}

func newReviewRequest(f fleet) *reviewRequest {
	status := fleetStatus{Replicas: f.replicas, ReadyReplicas: f.readyPods}
	if load := f.load; load != nil {
		const exactInJSON = 1<<53 - 1
		// In Agones a replica is either allocated or ready, never both.
		status.AllocatedReplicas, status.ReadyReplicas = load.BusyReplicas(), max(0, f.readyPods-load.BusyReplicas())
		status.Counters = map[string]fleetCounter{"load": {
			Count: int64(min(math.Ceil(load.Sum), exactInJSON)), Capacity: int64(f.readyPods) * int64(load.CapacityPerReplica),
		}}
	}
	return &reviewRequest{
		UID: uuid.NewUUID(), Name: f.Name, Namespace: f.Namespace,
		Labels: nonNil(f.Labels), Annotations: nonNil(f.Annotations), Status: status,
	}
}

func nonNil(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}

// readReply returns the count that a reply asks for, or nil if it keeps the count.
func readReply(body []byte, uid types.UID) (*int32, error) {
	var reply struct {
		Response *reviewResponse `json:"response"`
	}
	switch err := json.Unmarshal(body, &reply); {
	case err != nil:
		return nil, errors.New("the response is not a FleetAutoscaleReview in JSON")
	case reply.Response == nil:
		return nil, errors.New(`the response has no field "response"`)
	case reply.Response.UID != uid:
		return nil, errors.New("the response does not have the request's uid")
	case reply.Response.Replicas != nil && *reply.Response.Replicas < 0:
		return nil, errors.New("the response has a negative number of replicas")
	case !reply.Response.Scale:
		return nil, nil
	case reply.Response.Replicas == nil:
		return nil, errors.New(`the response says to scale, but has no field "replicas"`)
	}
	return new(int32(min(*reply.Response.Replicas, math.MaxInt32))), nil //nolint:gosec // It is bounded on both sides.
}
