package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// reasonOutOfDate stands in for the reason of a status that the controller has yet to update.
const reasonOutOfDate = "OutOfDate"

// fleetReport is what `why` prints without a name. It needs nothing but the servers' statuses.
type fleetReport struct {
	// Ready is true if every server is ready.
	Ready bool `json:"ready"`
	Total int  `json:"total"`
	// Servers are those that are not ready, are suspended or have a warning.
	Servers []serverSummary `json:"servers"`

	scope scope
}

type serverSummary struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Ready     bool   `json:"ready"`
	// Reason and Message say why the server is not ready.
	Reason   string             `json:"reason,omitempty"`
	Message  string             `json:"message,omitempty"`
	Warnings []v1alpha1.Warning `json:"warnings,omitempty"`
}

func newFleetReport(s scope, servers []v1alpha1.ModelServer) fleetReport {
	r := fleetReport{Ready: true, Total: len(servers), Servers: []serverSummary{}, scope: s}
	for i := range servers {
		server := &servers[i]
		summary := serverSummary{Namespace: server.Namespace, Name: server.Name, Ready: isReady(server), Warnings: server.Status.Warnings}
		switch ready := meta.FindStatusCondition(server.Status.Conditions, v1alpha1.ConditionReady); {
		case ready == nil || !isCurrent(server):
			summary.Reason, summary.Message = reasonOutOfDate, outOfDate
		case !summary.Ready || ready.Reason == v1alpha1.ReasonSuspended:
			summary.Reason, summary.Message = ready.Reason, ready.Message
		case len(summary.Warnings) == 0:
			continue
		}
		r.Ready, r.Servers = r.Ready && summary.Ready, append(r.Servers, summary)
	}
	return r
}

func (r fleetReport) isReady() bool { return r.Ready }

func (r fleetReport) String() string {
	if r.Total == 0 {
		return "There are no ModelServers " + r.scope.where() + "."
	}
	if len(r.Servers) == 0 {
		return fmt.Sprintf("Every ModelServer %s is ready and has no warning (%d in all).", r.scope.where(), r.Total)
	}
	rows := [][]string{{"NAMESPACE", "NAME", "READY", "REASON", "WARNINGS", "MESSAGE"}}
	for _, server := range r.Servers {
		var warnings []string
		for _, w := range server.Warnings {
			warnings = append(warnings, w.Reason)
		}
		message := server.Message
		if server.Reason == "" {
			message = server.Warnings[0].Message
		}
		rows = append(rows, []string{server.Namespace, server.Name, strconv.FormatBool(server.Ready), server.Reason, strings.Join(slices.Compact(warnings), ","), message})
	}
	if r.scope.namespace != "" {
		rows = withoutFirstColumn(rows)
	}
	return table(rows)
}
