package decide

import (
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// cronSchedule is a cron line in a time zone. At a change to or from summer time, the library would drop
// a time that the clocks skip and double one that they repeat. So it is given wall-clock times, labelled as UTC.
type cronSchedule struct {
	line cron.Schedule
	zone *time.Location
}

// parseCron returns errors that begin with the name of the invalid field.
func parseCron(period *v1alpha1.ActivePeriod) (cronSchedule, error) {
	zone, err := time.LoadLocation(period.Timezone)
	if err != nil || period.Timezone == "Local" {
		return cronSchedule{}, fmt.Errorf("timezone: %q is not an IANA time zone such as Europe/Berlin", period.Timezone)
	}
	// The library also takes @every and TZ=, and panics on some of the latter.
	if len(strings.Fields(period.StartCron)) != 5 || strings.ContainsAny(period.StartCron, "@=") {
		return cronSchedule{}, fmt.Errorf("startCron: %q must have five fields: minute, hour, day of the month, month and day of the week", period.StartCron)
	}
	line, err := cron.ParseStandard(period.StartCron)
	if err != nil {
		return cronSchedule{}, fmt.Errorf("startCron: %q is not a cron line (in which Sunday is 0): %w", period.StartCron, err)
	}
	// A lone comma is an empty field, for which the library would try every minute of five years.
	fields, _ := line.(*cron.SpecSchedule)
	beforeALeapDay := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	if fields == nil || fields.Minute == 0 || fields.Hour == 0 || line.Next(beforeALeapDay).IsZero() {
		return cronSchedule{}, fmt.Errorf("startCron: %q never matches a date", period.StartCron)
	}
	return cronSchedule{line, zone}, nil
}

// after returns the first start after t, or the zero time if there is none for years. A start
// is the first moment at which the wall clock shows its time or a later one.
func (s cronSchedule) after(t time.Time) time.Time {
	t = t.In(s.zone)
	shown := wallClock(t)
	if changed, _ := t.ZoneBounds(); !changed.IsZero() {
		if before := wallClock(changed.Add(-time.Nanosecond)); before.After(shown) {
			shown = before // The clocks went back, and are repeating themselves.
		}
	}
	due := s.line.Next(shown)
	if due.IsZero() {
		return due
	}
	for {
		start := t.Add(max(0, due.Sub(wallClock(t))))
		_, change := t.ZoneBounds()
		if !change.IsZero() && !change.After(t) {
			change = t.Add(24 * time.Hour) // On the last day of a leap year, Go may give that day's beginning.
		}
		if change.IsZero() || start.Before(change) {
			return start
		}
		t = change
	}
}

func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}
