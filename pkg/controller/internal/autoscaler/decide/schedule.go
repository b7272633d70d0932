package decide

import (
	"fmt"
	"time"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func init() {
	policyTypes[v1alpha1.PolicySchedule] = policyType{answer: schedule, validate: validateSchedule}
}

func schedule(policy *v1alpha1.Policy, path string, in Inputs) Answer {
	active, until, err := activeAt(policy.Schedule, in.Now)
	switch {
	case err != nil:
		return failed(err.Error())
	case !active:
		return Answer{Result: v1alpha1.ResultInactive, Message: "the schedule is not active", Expires: until}
	}
	inner := answer(&policy.Schedule.Policy, scheduledPath(path), in)
	inner.Expires = earliest(inner.Expires, until)
	return inner
}

// activeAt reports whether the schedule is active, and the earliest time at which that may change. The zero time means never.
func activeAt(s *v1alpha1.SchedulePolicy, now time.Time) (active bool, until time.Time, err error) {
	if end := s.Between.End; end != nil {
		until = end.Time
		if !now.Before(until) {
			return false, time.Time{}, nil
		}
	}
	if start := s.Between.Start; start != nil && now.Before(start.Time) {
		return false, start.Time, nil
	}
	if s.ActivePeriod == nil {
		return true, until, nil
	}
	periods, err := parseCron(s.ActivePeriod)
	if err != nil {
		return false, time.Time{}, err
	}
	// The schedule is active if the first period that has not ended has begun.
	length := s.ActivePeriod.Duration.Duration
	start := periods.after(now.Add(-length))
	if start.IsZero() || start.After(now) {
		return false, start, nil
	}
	return true, earliest(until, start.Add(length)), nil
}

func validateSchedule(policy *v1alpha1.Policy, path string) error {
	if period := policy.Schedule.ActivePeriod; period != nil {
		if _, err := parseCron(period); err != nil {
			return fmt.Errorf("%s.schedule.activePeriod.%w", path, err)
		}
	}
	return validate(&policy.Schedule.Policy, scheduledPath(path))
}

func scheduledPath(path string) string { return path + ".schedule.policy" }
