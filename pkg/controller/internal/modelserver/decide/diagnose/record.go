package diagnose

import (
	"cmp"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/record"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

const (
	// pollPeriod is how long before a verdict arrives its news may have happened.
	pollPeriod = 10 * time.Second
	// longOutage is how long the controller must be away for a pod to come and go unseen. A restart or a change of leader takes less.
	longOutage = time.Minute
	// maxClockSkew bounds how far an agent's times are believed.
	maxClockSkew = time.Hour
)

// Sightings returns what the pods can answer with, for [record.Record.Update]. Unlike the rest of
// the status, it needs the reports of the pods that are being deleted.
// away is when a controller last watched the server, if this is the first look since then. Otherwise it is zero.
func Sightings(in Input, known record.Record, away time.Time) (seen []record.Entry) {
	s := sightings{Diagnosis: &Diagnosis{Input: in}, known: known, lastLook: in.Now.Add(-pollPeriod)}
	if !away.IsZero() {
		s.lastLook = away.Add(-pollPeriod)
	}
	pods := slices.DeleteFunc(slices.Clone(in.Pods), func(p Pod) bool { return podstate.Dead(p.Pod) })
	slices.SortFunc(pods, func(a, b Pod) int { return cmp.Compare(a.Name, b.Name) })
	for _, pod := range pods {
		seen = append(seen, s.of(pod)...)
	}
	if away.IsZero() || in.Now.Sub(away) < longOutage {
		return seen
	}
	pods = slices.DeleteFunc(pods, func(p Pod) bool { return !p.CreationTimestamp.Time.Before(in.WatchedSince.Truncate(time.Second)) })
	replicas := slices.DeleteFunc(slices.Clone(pods), func(p Pod) bool { return podstate.IsWorker(p.Pod) })
	if len(replicas) < int(in.Server.Status.Replicas) || slices.ContainsFunc(pods, func(p Pod) bool { return !p.accountsForTimeSince(away) }) {
		for _, model := range in.Server.Spec.Models {
			seen = append(seen, record.Entry{Path: path.Clean(model.Path), Unverified: true, From: record.Start(away), Until: record.End(in.Now)})
		}
	}
	return seen
}

type sightings struct {
	*Diagnosis
	known record.Record
	// lastLook is the earliest time at which something that is new to the record may have begun.
	lastLook time.Time
}

// of returns the entries for one pod that is not dead.
func (s sightings) of(pod Pod) (seen []record.Entry) {
	config := podstate.AgentConfig(&pod.Spec)
	if len(config.Models) == 0 && pod.serverRuns() {
		return s.whileInService(pod, record.Entry{Unverified: true, From: s.start(pod.readySince())})
	}
	if !pod.serverRuns() || pod.isCutOff(config) {
		return append(s.pastFailure(pod, config), s.missedModels(pod)...)
	}
	if s.isUnverified(pod, config) {
		from := s.start(s.lastLook, pod.CreationTimestamp.Time)
		if failed, passed := s.failedRun(pod); !failed.IsZero() && (passed.IsZero() || pod.Agent.Verdict.NeedsReplacement) && !failed.After(s.Now) {
			from = record.Start(failed)
		}
		seen = unverified(config, from, nil)
	}
	return slices.Concat(seen, s.pastFailure(pod, config), s.verifiedModels(pod), s.unreportedModels(pod, config))
}

// verifiedModels returns the entries for the digests that the pod's agent reports.
func (s sightings) verifiedModels(pod Pod) (seen []record.Entry) {
	if pod.Agent.Verdict == nil {
		return nil
	}
	models := s.modelsOf(pod)
	for i, model := range slices.Backward(models) { // An earlier model goes before the one that replaced it.
		entry := record.Entry{Path: path.Clean(model.Path), Digest: model.Digest, Signer: model.Signer, From: s.start(pod.readySince())}
		onRecord := slices.ContainsFunc(s.known.Open(), func(e record.Entry) bool { return e.Path == entry.Path && !e.Unverified })
		if onRecord || i+1 < len(models) && models[i+1].Path == model.Path {
			entry.From = s.start(pod.readySince(), s.lastLook) // It came with a switch.
		}
		seen = append(seen, s.whileInService(pod, entry)...)
	}
	return seen
}

// missedModels is for a pod that was revoked so soon after a model had verified that no look saw that model in service.
func (s sightings) missedModels(pod Pod) (seen []record.Entry) {
	if failed, _ := s.failedRun(pod); failed.IsZero() {
		return nil
	}
	for _, model := range s.modelsOf(pod) {
		entry := record.Entry{Path: path.Clean(model.Path), Digest: model.Digest, Signer: model.Signer, From: s.start(s.lastLook, pod.CreationTimestamp.Time), Until: record.End(s.Now)}
		if !slices.ContainsFunc(s.known.Entries, func(e record.Entry) bool {
			return e.Path == entry.Path && e.Digest == entry.Digest && (record.IsOpen(e) || e.Until.After(pod.CreationTimestamp.Time))
		}) {
			seen = append(seen, entry)
		}
	}
	return seen
}

// unreportedModels is for the paths at which the agent reports no digest. The server may still have any model that is on record there.
func (s sightings) unreportedModels(pod Pod, config agentapi.Config) (seen []record.Entry) {
	for _, model := range config.Models {
		reported := func(m agentapi.ModelVerdict) bool { return m.Path == model.Path && m.Digest != "" }
		if v := pod.Agent.Verdict; v != nil && slices.ContainsFunc(v.Models, reported) {
			continue
		}
		held := slices.DeleteFunc(s.known.Open(), func(e record.Entry) bool { return e.Path != model.Path || e.Unverified })
		seen = append(seen, held...)
		// The model verifies, but only a digest that is pinned or fetched cannot have changed.
		isKnown := slices.ContainsFunc(held, func(e record.Entry) bool { return e.Digest != "" && (e.Digest == model.Digest || model.Fetched) })
		if pod.Agent.Unreachable != "" && podstate.Ready(pod.Pod) && !isKnown && !s.isUnverified(pod, config) {
			seen = append(seen, record.Entry{Path: model.Path, Digest: model.Digest, Signer: model.KnownSigner(), From: s.start(pod.readySince(), s.lastLook)})
		}
	}
	return seen
}

// whileInService lets only a ready pod begin an entry. A pod that is not ready may still have connections, so it keeps an entry open.
// A worker is in service only through its leader, which has the same models.
func (s sightings) whileInService(pod Pod, entry record.Entry) []record.Entry {
	if (pod.readySince().IsZero() || podstate.IsWorker(pod.Pod)) && !s.known.HasOpen(entry) {
		return nil
	}
	return []record.Entry{entry}
}

// pastFailure returns the entries for a run of failed checks in which the pod could answer, and which has ended or has revoked it.
func (s sightings) pastFailure(pod Pod, config agentapi.Config) []record.Entry {
	switch failed, passed := s.failedRun(pod); {
	case failed.IsZero() || neverAnswersUnverified(config):
		return nil
	case !passed.IsZero():
		return unverified(config, record.Start(failed), record.End(passed))
	case pod.serverRuns() && !pod.isCutOff(config):
		return nil
	case s.known.Covers(unverified(config, record.Start(failed), record.End(failed))[0]):
		return nil
	default:
		return unverified(config, record.Start(failed), record.End(latest(failed, s.Now)))
	}
}

// failedRun returns the agent's times for its latest run of failed checks. They are zero if there is none, or if they cannot be true.
func (s sightings) failedRun(pod Pod) (failed, passed time.Time) {
	plausible := func(seconds int64) time.Time {
		if seconds < pod.CreationTimestamp.Add(-maxClockSkew).Unix() || seconds > s.Now.Add(maxClockSkew).Unix() || seconds <= 0 {
			return time.Time{}
		}
		return time.Unix(seconds, 0)
	}
	if v := pod.Agent.Verdict; v != nil {
		return plausible(v.FailedAt), plausible(v.PassedAt)
	}
	return failed, passed
}

// isUnverified reports whether the check of a pod that can answer has failed, or is unknown.
func (s sightings) isUnverified(pod Pod, config agentapi.Config) bool {
	agent := podstate.AgentStatus(pod.Pod)
	switch v := pod.Agent.Verdict; {
	case pod.isRetiring():
		return true
	case neverAnswersUnverified(config):
		return false
	case v != nil:
		return !v.Verified() || v.NeedsReplacement
	case agent.State.Running == nil:
		return true
	case pod.Agent.Unreachable == "":
		return false // Its answer is on the way.
	case toleratesFailures(config) || pod.onLostNode():
		return true
	}
	// A server starts a moment before the first readiness probe of its agent.
	return !agent.Ready && s.Now.Sub(podstate.Condition(pod.Pod, corev1.PodInitialized).LastTransitionTime.Time) >= probeLag
}

// start returns the latest of some times as an entry's start, within the time that the record covers.
func (s sightings) start(times ...time.Time) metav1.Time {
	if t := latest(latest(times...), s.known.Since.Time); t.Before(s.Now) {
		return record.Start(t)
	}
	return record.Start(s.Now)
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func unverified(config agentapi.Config, from metav1.Time, until *metav1.Time) (entries []record.Entry) {
	for _, model := range config.Models {
		entries = append(entries, record.Entry{Path: model.Path, Unverified: true, From: from, Until: until})
	}
	return entries
}

func toleratesFailures(config agentapi.Config) bool {
	return config.Continuous && config.FailureThreshold != 1
}

// neverAnswersUnverified reports whether a failed check cuts the pod off at once. That holds whether or not anyone can reach the agent.
func neverAnswersUnverified(config agentapi.Config) bool {
	return len(config.Models) == 0 || config.CutsConnections() && !toleratesFailures(config)
}

// isCutOff reports whether the agent lets no request through to the server.
func (p Pod) isCutOff(config agentapi.Config) bool {
	v, agent := p.Agent.Verdict, podstate.AgentStatus(p.Pod)
	switch {
	case !config.CutsConnections():
		return false
	case v == nil:
		return agent.State.Running == nil || !agent.Ready && podstate.Live(p.Pod) && p.Agent.Unreachable != ""
	}
	// A pod that drains or hangs is not ready either, but it may answer.
	return v.NeedsReplacement || !v.Verified() && (!toleratesFailures(config) || !v.Ready && podstate.Live(p.Pod) && !v.Hung)
}

// accountsForTimeSince reports whether all is known that the pod did since a time. A pod that is younger may have replaced one that nobody saw.
func (p Pod) accountsForTimeSince(t time.Time) bool {
	config, agent, v := podstate.AgentConfig(&p.Spec), podstate.AgentStatus(p.Pod).State.Running, p.Agent.Verdict
	switch {
	case record.End(p.CreationTimestamp.Time).After(t): // A timestamp is rounded down to the second.
		return false
	case neverAnswersUnverified(config) || !podstate.Initialized(p.Pod):
		return true
	case config.Version >= agentapi.Version2 && v != nil && agent != nil && !agent.StartedAt.After(t):
		return v.FailedAt <= t.Unix() // The agent knows only its latest run of failures, so there may have been another before it.
	}
	return !toleratesFailures(config) && !p.readySince().IsZero() && !p.readySince().After(t)
}

// serverRuns reports whether the server may be running.
func (p Pod) serverRuns() bool {
	return !p.readySince().IsZero() || slices.ContainsFunc(p.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil })
}

// readySince is zero if the pod is not ready. A pod that is being deleted can be ready.
func (p Pod) readySince() time.Time {
	if ready := podstate.Condition(p.Pod, corev1.PodReady); ready.Status == corev1.ConditionTrue {
		return latest(ready.LastTransitionTime.Time, p.CreationTimestamp.Time)
	}
	return time.Time{}
}
