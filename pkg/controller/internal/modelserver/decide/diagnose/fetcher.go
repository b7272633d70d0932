package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// fetcherCauses says what a running fetcher is doing, or why it has failed. The pod's verdict, if it has one, must be the fetcher's.
func (d *Diagnosis) fetcherCauses(pod Pod) []cause.Cause {
	v := pod.Agent.Verdict
	if v == nil {
		c := cause.New(v1alpha1.ReasonModelFetching, "the pod is fetching its models")
		if pod.Agent.Unreachable != "" && d.elapsed(podstate.FetcherStatus(pod.Pod).State.Running.StartedAt.Time, probeLag) {
			c = cause.New(c.Reason, "%s. The controller cannot ask how that goes (%s); if this lasts, read `kubectl logs POD -c %s`",
				c.Message, pod.Agent.Unreachable, v1alpha1.FetcherName)
		}
		return []cause.Cause{c}
	}
	var causes []cause.Cause
	for _, model := range v.Models {
		if model.Fault != "" {
			reason := cmp.Or(faultReasons[model.Fault], v1alpha1.ReasonModelFetchFailed)
			causes = append(causes, cause.New(reason, "%s%s", cmp.Or(d.quote(model.Message), "the fetch has failed"), d.signersHint(pod, model)))
		}
	}
	if len(causes) == 0 {
		causes = append(causes, fetching(v.Fetch))
	}
	return causes
}

// fetching puts the figures in the detail, so that the pods that fetch one model are one blocker.
func fetching(status agentapi.FetchStatus) cause.Cause {
	if status.Waiting {
		return cause.New(v1alpha1.ReasonModelFetching, "waiting for another pod to fetch %.300q into the cache", status.Path)
	}
	c := cause.New(v1alpha1.ReasonModelFetching, "fetching %.300q", status.Path)
	if status.TotalBytes <= 0 {
		return c
	}
	size := func(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }
	figures := fmt.Sprintf("%s of %s", size(status.DoneBytes), size(status.TotalBytes))
	if status.BytesPerSecond <= 0 {
		return c.With(figures + "; the source sends nothing at present")
	}
	const longest = 1000 * 60 * 60 // In seconds. More would overflow, and say no more.
	left := time.Duration(min(max(status.TotalBytes-status.DoneBytes, 0)/status.BytesPerSecond+1, longest)) * time.Second
	return c.With(fmt.Sprintf("%s at %s/s, about %v left", figures, size(status.BytesPerSecond), left))
}

// hasFetched reports whether the model at a path has come from the pod's fetcher.
func (p Pod) hasFetched(path string) bool {
	return slices.ContainsFunc(podstate.AgentConfig(&p.Spec).Models, func(m agentapi.Model) bool { return m.Path == path && m.Fetched })
}

// lastFetchProgress returns when the pod's fetch last made progress or ended, or the zero time.
func (d *Diagnosis) lastFetchProgress(pod Pod) time.Time {
	switch state, v := podstate.FetcherStatus(pod.Pod).State, pod.Agent.Verdict; {
	case state.Terminated != nil && state.Terminated.ExitCode == 0:
		return state.Terminated.FinishedAt.Time
	case state.Running != nil && v != nil && !v.FromFetcher():
		return d.Now // The agent answers already, so the fetch has just ended and the pod's status is behind.
	case v != nil && v.Fetch.ProgressTime > 0:
		return time.Unix(v.Fetch.ProgressTime, 0)
	}
	return time.Time{}
}

// fetcherOutOfMemory names the field to raise, which is not the container's own.
func (d *Diagnosis) fetcherOutOfMemory(c container) *cause.Cause {
	if last := d.unrecoveredTermination(c); last == nil || last.Reason != oomKilled {
		return nil
	}
	return new(cause.New(v1alpha1.ReasonOutOfMemory, "the fetcher ran out of memory; it has the agent's resources, so raise the memory in spec.agent.resources"))
}
