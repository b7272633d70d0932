package decide

import (
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func scheduled(t *testing.T, fields string) *v1alpha1.Policy {
	return parse(t, "{type: Schedule, schedule: {"+fields+", policy: {type: Fixed, fixed: {replicas: 1}}}}")
}

func period(zone, cron, duration string) string {
	return fmt.Sprintf("activePeriod: {timezone: %q, startCron: %q, duration: %s}", zone, cron, duration)
}

func TestAScheduleBeginsAndEndsExactlyOnTime(t *testing.T) {
	const berlin = "Europe/Berlin"
	// In UTC, the schedule is inactive from the first time, changes at each of the next, and stays so until the last.
	for name, test := range map[string]struct {
		fields string
		times  []string
	}{
		"a skipped start is at the gap's end": {period(berlin, "30 2 * * *", "10m"), []string{"2027-03-27 12:00", "2027-03-28 01:00", "2027-03-28 01:10", "2027-03-29 00:30", "2027-03-29 00:39"}},
		"a repeated start happens once":       {period(berlin, "30 2 * * *", "10m"), []string{"2027-10-30 12:00", "2027-10-31 00:30", "2027-10-31 00:40", "2027-11-01 01:30", "2027-11-01 01:39"}},
		"mornings follow summer time":         {period(berlin, "0 8 * * *", "10h"), []string{"2027-03-27 00:00", "2027-03-27 07:00", "2027-03-27 17:00", "2027-03-28 06:00", "2027-03-28 15:00"}},
		"a duration is time that passes":      {period(berlin, "0 0 * * 0", "6h"), []string{"2027-10-30 00:00", "2027-10-30 22:00", "2027-10-31 04:00", "2027-11-01 00:00"}},
		"a skipped midnight":                  {period("America/Sao_Paulo", "0 0 * * *", "1h"), []string{"2018-11-03 12:00", "2018-11-04 03:00", "2018-11-04 04:00", "2018-11-05 01:00"}},
		"the last day of a leap year":         {period(berlin, "0 8 1 1 *", "1h"), []string{"2040-12-30 00:00", "2041-01-01 07:00", "2041-01-01 08:00", "2041-01-02 00:00"}},
		"overlaps are one period":             {period("UTC", "0 0 28-31 * *", "36h"), []string{"2027-01-27 00:00", "2027-01-28 00:00", "2027-02-01 12:00", "2027-02-02 00:00"}},
		"between cuts a period": {
			`between: {start: "2027-01-01T09:00:00Z", end: "2027-01-02T09:00:00Z"}, ` + period("UTC", "0 8 * * *", "2h"),
			[]string{"2027-01-01 00:00", "2027-01-01 09:00", "2027-01-01 10:00", "2027-01-02 08:00", "2027-01-02 09:00", "2027-01-04 00:00"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			policy := scheduled(t, test.fields)
			require.NoError(t, Validate(policy))
			for i := range len(test.times) - 1 {
				from, err := time.Parse("2006-01-02 15:04", test.times[i])
				require.NoError(t, err)
				to, err := time.Parse("2006-01-02 15:04", test.times[i+1])
				require.NoError(t, err)
				moments := []time.Time{from.Add(time.Millisecond), to.Add(-time.Millisecond)}
				for now := from; now.Before(to); now = now.Add(5 * time.Minute) {
					moments = append(moments, now)
				}
				for _, now := range moments {
					out := Evaluate(policy, Inputs{Now: now})
					require.Equal(t, i%2 == 1, out.DecidedBy != "", "active at %v", now)
					if i < len(test.times)-2 {
						require.WithinRange(t, out.Expires, now.Add(1), to, "at %v", now)
					}
				}
			}
		})
	}
}

func TestABadScheduleIsNamedWithoutAHang(t *testing.T) {
	for _, cron := range []string{"0 0 L * *", "0 0 30 2 *", ", * * * *", "0 0 * *", "0 0 0 * * *", "@daily", "TZ=UTC", "TZ=a\tb\tc\td\te", "60 * * * *", ""} {
		assert.ErrorContains(t, Validate(scheduled(t, period("UTC", cron, "1h"))), "spec.policy.schedule.activePeriod.startCron: ", cron)
	}
	for _, zone := range []string{"Berlin", "Local", "../UTC"} {
		assert.ErrorContains(t, Validate(scheduled(t, period(zone, "0 0 * * *", "1h"))), "activePeriod.timezone: ", zone)
	}
}
