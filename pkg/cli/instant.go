package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const instantExamples = "a date such as 2026-03-02, a time such as 2026-03-02T09:30 or 2026-03-02T09:30:00+01:00, or how long ago, such as 36h (the largest unit is the hour)"

// instant is the --at flag. Its time is nil until the flag is given.
type instant struct{ time *time.Time }

func (i *instant) Type() string { return "time" }

func (i *instant) String() string {
	if i.time == nil {
		return ""
	}
	return i.time.Format(time.RFC3339)
}

func (i *instant) Set(text string) error {
	now := time.Now()
	t, err := parseInstant(text, now)
	if err != nil {
		return err
	}
	if t.After(now) {
		return fmt.Errorf("%s is in the future; give %s", describeInstant(t), instantExamples)
	}
	i.time = new(t.Truncate(time.Second))
	return nil
}

// parseInstant reads a date, a time, or a duration before now. A date or a time without a zone is in the zone of now.
func parseInstant(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if ago, err := time.ParseDuration(text); err == nil {
		return now.Add(-ago), nil
	}
	layouts := []string{time.DateOnly}
	for _, clock := range []string{"T15:04", "T15:04:05", " 15:04", " 15:04:05"} {
		// A zone's abbreviation is not accepted: most have several meanings, and Go reads one that it does not know as UTC.
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
			layouts = append(layouts, time.DateOnly+clock+zone)
		}
	}
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " UTC", "Z", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("give " + instantExamples)
}

// describeInstant gives a time in its own zone and, if that differs, in UTC.
func describeInstant(t time.Time) string {
	if _, offset := t.Zone(); offset == 0 {
		return t.Format(time.DateTime) + " UTC"
	}
	return fmt.Sprintf("%s (%s)", t.Format(time.DateTime+" MST"), utc(t))
}

func utc(t time.Time) string { return t.UTC().Format(time.RFC3339) }
