package cli

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// addPast adds what a server could answer with at the report's time, and why that list may be incomplete.
// The revisions are the oldest first. They tell which of them had a model.
func (r *modelsReport) addPast(server *v1alpha1.ModelServer, revisions []*v1alpha1.ModelServerRevision) {
	var rows []modelRow
	for _, e := range server.Status.Record {
		if r.isWithin(e.From, e.Until) {
			rows = append(rows, modelRow{Path: e.Path, Digest: e.Digest, Signer: e.Signer, Unverified: e.Unverified, ServedFrom: &e.From, ServedUntil: e.Until})
		}
	}
	since := server.Status.RecordedSince
	incomplete := since == nil || since.After(*r.At)
	for _, revision := range revisions {
		for _, m := range revision.Status.Models {
			switch i := slices.IndexFunc(rows, func(row modelRow) bool { return row.Path == m.Path && row.Digest == m.Digest && row.Signer == m.Signer }); {
			case !r.isWithin(m.ServedFrom, m.ServedUntil):
			case i >= 0:
				rows[i].Revision = revision.Spec.Revision
			case incomplete:
				rows = append(rows, modelRow{Revision: revision.Spec.Revision, Path: m.Path, Digest: m.Digest, Signer: m.Signer, ServedFrom: &m.ServedFrom, ServedUntil: m.ServedUntil})
			}
		}
	}
	for _, row := range rows {
		row.Namespace, row.Server = server.Namespace, server.Name
		r.Models = append(r.Models, row)
		if row.Digest == "" {
			r.addGap(server, row.whyUnknown())
		}
	}
	switch created := server.CreationTimestamp; {
	case created.After(*r.At):
		r.addGap(server, "it was created at "+utc(created.Time)+"; an earlier server of this name may have served then")
	case since == nil:
		r.addGap(server, "it has no status.record; check that the controller runs and is up to date")
	case incomplete:
		r.addGap(server, "its record is complete only from "+utc(since.Time))
	}
}

// isWithin reports whether a period has the report's time. A period includes its start, but not its end.
func (r *modelsReport) isWithin(from metav1.Time, until *metav1.Time) bool {
	return !from.After(*r.At) && (until == nil || until.After(*r.At))
}

// whyUnknown explains a row of the past that has no digest.
func (m modelRow) whyUnknown() string {
	switch {
	case m.Path == "":
		return "a pod could answer with models that are not listed, so nothing verified or recorded them"
	case m.Unverified:
		return fmt.Sprintf("a pod could answer though its check of %q had failed or was unknown", m.Path)
	}
	return fmt.Sprintf("the model at %q verified, but the controller could not ask the agent for its digest", m.Path)
}
