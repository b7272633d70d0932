// Package record keeps a server's record of what its pods could answer with, and when. It is pure: it has no client and no clock.
package record

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

const maxEntries = 100

// Entry is one period in a record.
type Entry = v1alpha1.RecordEntry

// Record is a status's record and recordedSince.
type Record struct {
	Entries []Entry
	// Since is the time from which no entry is missing.
	Since metav1.Time
}

// Of returns the server's stored record. If it has none, Of begins one with the periods in its revisions.
func Of(server *v1alpha1.ModelServer, history revision.History, now time.Time) Record {
	if since := server.Status.RecordedSince; since != nil {
		return Record{Entries: server.Status.Record, Since: *since}
	}
	r := Record{Since: server.CreationTimestamp}
	if len(server.Status.Conditions) > 0 {
		r.Since = Start(now) // The revisions' periods have neither unverified time nor a model that stayed loaded after a switch.
	}
	var periods []Entry
	for _, stored := range history {
		for _, m := range stored.Status.Models {
			periods = append(periods, Entry{Path: m.Path, Digest: m.Digest, Signer: m.Signer, From: m.ServedFrom, Until: m.ServedUntil})
		}
	}
	slices.SortStableFunc(periods, byStart)
	for _, period := range periods {
		r.add(period, slices.DeleteFunc(slices.Clone(periods), func(other Entry) bool { return !other.From.Before(&period.From) }))
	}
	return r
}

// Update returns the record after a look at all pods. seen has an open entry for each thing that a pod
// can answer with now, and a closed one for each time in the past that no earlier look has seen.
func (r Record) Update(seen []Entry, now time.Time) Record {
	next := Record{Entries: slices.Clone(r.Entries), Since: r.Since}
	seen = fit(seen)
	for i, entry := range next.Entries {
		if IsOpen(entry) && !slices.ContainsFunc(seen, openLike(entry)) {
			next.Entries[i].Until = End(now)
		}
	}
	for _, entry := range seen {
		if IsOpen(entry) {
			next.add(entry, r.Entries)
		} else if !next.Covers(entry) {
			next.Entries = append(next.Entries, entry)
		}
	}
	slices.SortStableFunc(next.Entries, byStart)
	next.dropOldest()
	return next
}

// fit limits the open entries, since none of them can be dropped. One unverified entry stands for all that do not fit.
func fit(seen []Entry) []Entry {
	seen = slices.Clone(seen)
	var distinct []Entry
	for i, entry := range seen {
		switch {
		case !IsOpen(entry) || slices.ContainsFunc(distinct, openLike(entry)):
		case len(distinct) < maxEntries-1:
			distinct = append(distinct, entry)
		default:
			seen[i] = Entry{Unverified: true, From: entry.From}
		}
	}
	return seen
}

// add lets the last entry of the same kind go on, if none of the earlier entries has served since it ended. Otherwise it adds a new one.
func (r *Record) add(entry Entry, earlier []Entry) {
	last := -1
	for i, known := range r.Entries {
		if same(known, entry) && (last < 0 || endsAfter(known, r.Entries[last])) {
			last = i
		}
	}
	if last < 0 || entry.From.After(end(r.Entries[last])) && slices.ContainsFunc(earlier, func(e Entry) bool { return endsAfter(e, r.Entries[last]) }) {
		r.Entries = append(r.Entries, entry)
		return
	}
	known := &r.Entries[last]
	if endsAfter(entry, *known) {
		known.Until = entry.Until
	}
	if entry.Unverified && entry.From.Before(&known.From) {
		known.From = entry.From
	}
}

// dropOldest keeps the record within its limit, and notes from when it is still complete.
func (r *Record) dropOldest() {
	for len(r.Entries) > maxEntries {
		oldest := slices.MinFunc(r.Entries, func(a, b Entry) int { return end(a).Compare(end(b)) })
		if r.Since.Before(oldest.Until) {
			r.Since = *oldest.Until
		}
		i := slices.Index(r.Entries, oldest)
		r.Entries = slices.Delete(r.Entries, i, i+1)
	}
}

// Open returns the entries that have not ended.
func (r Record) Open() []Entry {
	return slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool { return !IsOpen(e) })
}

// HasOpen reports whether an entry of the same kind has not ended.
func (r Record) HasOpen(entry Entry) bool { return slices.ContainsFunc(r.Entries, openLike(entry)) }

// Covers reports whether one entry of the same kind has all of an entry's time.
func (r Record) Covers(entry Entry) bool {
	return slices.ContainsFunc(r.Entries, func(e Entry) bool { return same(e, entry) && !entry.From.Before(&e.From) && !endsAfter(entry, e) })
}

// UnverifiedBeyond returns the unverified entries of listed models that have time which some stored entries lack.
func (r Record) UnverifiedBeyond(stored []Entry) []Entry {
	return slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool { return !e.Unverified || e.Path == "" || Record{Entries: stored}.Covers(e) })
}

// LastWatched returns the last time at which a controller is known to have watched the server. lastLed may be zero.
func LastWatched(server *v1alpha1.ModelServer, r Record, lastLed time.Time) time.Time {
	times := []time.Time{lastLed, r.Since.Time, server.CreationTimestamp.Time}
	for _, c := range server.Status.Conditions {
		times = append(times, End(c.LastTransitionTime.Time).Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// LastDigest returns the digest that last began to serve at a clean path, or "".
func (r Record) LastDigest(path string) string {
	for _, entry := range slices.Backward(r.Entries) {
		if entry.Path == path && entry.Digest != "" {
			return entry.Digest
		}
	}
	return ""
}

// IsOpen reports whether an entry has not ended.
func IsOpen(entry Entry) bool { return entry.Until == nil }

// Start rounds a time down to the second, as an entry stores it.
func Start(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

// End rounds a time up, so that an entry includes its last instant, however short it was.
func End(t time.Time) *metav1.Time { return new(Start(t.Add(time.Second))) }

func same(a, b Entry) bool {
	return a.Path == b.Path && a.Digest == b.Digest && a.Signer == b.Signer && a.Unverified == b.Unverified
}

func openLike(entry Entry) func(Entry) bool {
	return func(e Entry) bool { return IsOpen(e) && same(e, entry) }
}

func byStart(a, b Entry) int { return a.From.Compare(b.From.Time) }

func endsAfter(a, b Entry) bool { return end(a).After(end(b)) }

// end is later than any stored time if the entry is open.
func end(entry Entry) time.Time {
	if IsOpen(entry) {
		return time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return entry.Until.Time
}
