package rollout

import (
	"cmp"
	"slices"
)

// Revision is what retiring needs to know of one.
type Revision struct {
	Number    int64
	Archived  bool
	Succeeded bool
	// Running is true if a pod runs its template.
	Running bool
	// Holding is true if an object still has its mark, so that it is not torn down.
	Holding bool
}

// Retire returns the numbers of the revisions to archive and to delete. One is
// never in both: it is deleted only once it has been seen archived.
func Retire(revisions []Revision, limit int) (archive, remove []int64) {
	newestFirst := slices.Clone(revisions)
	slices.SortFunc(newestFirst, func(a, b Revision) int { return cmp.Compare(b.Number, a.Number) })
	overtaken := false // whether a newer revision has succeeded
	for place, r := range newestFirst {
		lastSuccess := r.Succeeded && !overtaken
		switch {
		case place == 0, lastSuccess:
		case !r.Archived && (overtaken || !r.Running):
			archive = append(archive, r.Number)
		case r.Archived && !r.Holding && place > limit:
			remove = append(remove, r.Number)
		}
		overtaken = overtaken || r.Succeeded
	}
	return archive, remove
}
