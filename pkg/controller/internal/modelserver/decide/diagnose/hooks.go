package diagnose

import (
	"time"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// hookStart returns when the container's postStart hook began if that hook is still running, and else the zero time.
// The kubelet does not update the status while a hook runs, so only the Event Started tells of it.
func (c container) hookStart() time.Time {
	// The Event comes a moment after the start, and both times are rounded to seconds.
	const eventLag = 2 * time.Second
	started, last := c.latestEvent(podstate.Started, "").Time, c.lastTermination()
	ofEndedRun := last != nil && (started.Before(last.FinishedAt.Time) || !started.After(last.StartedAt.Add(eventLag)))
	if !podstate.HasPostStartHook(c.spec) || c.State.Running != nil || ofEndedRun {
		return time.Time{}
	}
	return started
}

// failingHook comes before crashing, since the kubelet kills a container whose hook has failed.
func (d *Diagnosis) failingHook(c container) *cause.Cause {
	failure, last, detail := c.latestEvent(podstate.FailedPostStartHook, ""), c.lastTermination(), ""
	switch {
	case last != nil && last.Reason == oomKilled:
		return nil
	case c.waiting().Reason == "PostStartHookError":
		detail = d.quote(c.waiting().Message) // This has the hook's output, and the status keeps it only for a moment.
	case failure.Reason == "", c.State.Running != nil && d.unrecoveredTermination(c) == nil:
		return nil
	case last != nil && failure.Time.Before(last.StartedAt.Time):
		return nil
	case last != nil:
		detail = d.describeLog(c, last)
	}
	return new(cause.New(v1alpha1.ReasonInstanceCrashing,
		"the postStart hook of container %q fails, so the kubelet kills the container; correct the hook, unless the container had crashed first", c.Name).With(detail))
}
