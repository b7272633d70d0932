package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

const (
	// crashMemory is how long a recreated group must have served before its crash is forgotten.
	crashMemory = time.Hour
	// maxTiedCrashes is how many containers of a group are kept that ended in the same second. Their order is not known.
	maxTiedCrashes = 3
)

// GroupOf returns a pod and, if it is a leader, its live workers.
func (d *Diagnosis) GroupOf(pod Pod) []Pod {
	group := []Pod{pod}
	for _, worker := range d.workers[pod.Name] {
		if podstate.Leads(pod.Pod, worker.Pod) {
			group = append(group, worker)
		}
	}
	return group
}

// workloadOf returns the workload that has, or is to have, a group of that name, or nil.
func (d *Diagnosis) workloadOf(group string) *workload.Workload {
	for _, w := range d.Workloads {
		if w.WantsGroup(group) {
			return w
		}
	}
	return nil
}

// groupCause is what the other pods of its group keep a pod from.
func (d *Diagnosis) groupCause(pod Pod) cause.Cause {
	v := pod.Agent.Verdict.Group
	switch message := cause.SingleLine(v.Message); {
	case v.Broken:
		return cause.New(v1alpha1.ReasonInstancesProvisioning, "%s, so the group is recreated", message)
	case v.Unready, v.Silent && d.lacksWorker(pod):
		return cause.New(v1alpha1.ReasonInstancesProvisioning, "%s", message)
	case v.Failed:
		return cause.New(v1alpha1.ReasonModelVerificationFailed, "%s", message)
	default:
		return cause.New(v1alpha1.ReasonModelVerifying, "%s", message)
	}
}

// lacksWorker reports whether a worker of a leader is gone, is on a lost node, or has been replaced.
// Its silence then says nothing about the models.
func (d *Diagnosis) lacksWorker(leader Pod) bool {
	workers, group := d.GroupOf(leader)[1:], podstate.AgentConfig(&leader.Spec).Group
	return group != nil && len(workers) < int(group.Size)-1 || slices.ContainsFunc(workers, func(worker Pod) bool {
		return worker.onLostNode() || !podstate.Initialized(worker.Pod)
	})
}

// crashes returns status.crashes. A group's entries stay while it is recreated, until it crashes again, gets another revision, or has served for long.
func (d *Diagnosis) crashes() (all []v1alpha1.Crash) {
	stored := d.Server.Status.Crashes
	for _, leader := range d.live {
		if !podstate.IsLeader(leader.Pod) {
			continue
		}
		ofGroup := slices.DeleteFunc(slices.Clone(stored), func(c v1alpha1.Crash) bool { return c.Group != leader.Name })
		stored = slices.DeleteFunc(slices.Clone(stored), func(c v1alpha1.Crash) bool { return c.Group == leader.Name })
		if first := d.firstCrashes(leader, ofGroup); len(first) > 0 {
			all = append(all, first...)
		} else if len(ofGroup) > 0 && slices.Contains(leader.SameTemplate, ofGroup[0].Revision) && (!leader.serves() || !d.elapsed(leader.readySince(), crashMemory)) {
			if !slices.ContainsFunc(d.GroupOf(leader), func(member Pod) bool { return !member.serves() }) {
				for i := range ofGroup {
					ofGroup[i].InARow = 0
				}
			}
			all = append(all, ofGroup...)
		}
	}
	// The other groups are between two leaders, or have been scaled away.
	for _, c := range stored {
		if d.workloadOf(c.Group) != nil {
			all = append(all, c)
		}
	}
	slices.SortStableFunc(all, func(a, b v1alpha1.Crash) int { return cmp.Compare(a.Group, b.Group) })
	// A group is replaced only once its crash is in the list, so those go first.
	all = slices.Concat(
		slices.DeleteFunc(slices.Clone(all), func(c v1alpha1.Crash) bool { return !d.awaitsReplacement(c) }), slices.DeleteFunc(all, d.awaitsReplacement))
	return all[:min(len(all), cause.MaxBlockers)]
}

// firstCrashes returns the containers that ended first in a leader's group. A pod's status has only the last end, so those that are stored count too.
func (d *Diagnosis) firstCrashes(leader Pod, stored []v1alpha1.Crash) []v1alpha1.Crash {
	found := slices.DeleteFunc(slices.Clone(stored), func(c v1alpha1.Crash) bool { return c.LeaderUID != leader.UID })
	inARow := int32(1)
	if len(found) > 0 {
		inARow = found[0].InARow
	} else if len(stored) > 0 && slices.Contains(leader.SameTemplate, stored[0].Revision) {
		inARow += stored[0].InARow
	}
	for _, pod := range d.GroupOf(leader) {
		for _, c := range pod.containers() {
			isRegular := slices.ContainsFunc(pod.Spec.Containers, func(spec corev1.Container) bool { return spec.Name == c.Name })
			if !isRegular || c.RestartCount == 0 && c.State.Terminated == nil {
				continue
			}
			crash := d.crashOf(c)
			crash.Group, crash.LeaderUID, crash.Revision = leader.Name, leader.UID, leader.Revision
			crash.Container, crash.InARow = pod.Name+"/"+c.Name, inARow
			if !slices.ContainsFunc(found, func(known v1alpha1.Crash) bool { return known.Container == crash.Container }) {
				found = append(found, crash)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b v1alpha1.Crash) int { return a.Time.Compare(b.Time.Time) })
	found = found[:min(len(found), maxTiedCrashes)]
	return slices.DeleteFunc(slices.Clone(found), func(c v1alpha1.Crash) bool { return c.Time.After(found[0].Time.Time) })
}

// crashOf describes the earliest end of a container that its pod's status still has.
func (d *Diagnosis) crashOf(c container) v1alpha1.Crash {
	subject := fmt.Sprintf("container %q of %s ended", c.Name, podstate.Member(c.pod.Pod))
	crash := v1alpha1.Crash{Reason: v1alpha1.ReasonInstanceCrashing, Message: subject + ", and its node does not know how", Time: d.timestamp()}
	end := cmp.Or(c.LastTerminationState.Terminated, c.State.Terminated)
	if end == nil || endIsUnknown(end) {
		return crash
	}
	crash.Message = fmt.Sprintf("%s with exit code %d", subject, end.ExitCode)
	log := end.Message
	if slices.Contains(startErrorReasons, end.Reason) {
		crash.Reason, log = v1alpha1.ReasonConfigurationError, ""
		crash.Message = fmt.Sprintf("container %q of %s could not be started: %s", c.Name, podstate.Member(c.pod.Pod), d.quote(end.Message))
	} else if end.Reason == oomKilled {
		crash.Reason, crash.Message = v1alpha1.ReasonOutOfMemory, crash.Message+": "+c.outOfMemory().Message
	} else if killed := d.killedByProbe(c); killed != nil {
		crash.Message += ": " + killed.Message
	}
	if tail := d.logTail(log); tail != "" {
		crash.Message += ". Its log ends: " + tail
	}
	if crash.Message = cause.Cut(crash.Message); end.FinishedAt.After(c.pod.CreationTimestamp.Time) && end.FinishedAt.Time.Before(d.Now) {
		crash.Time = end.FinishedAt
	}
	return crash
}

func (d *Diagnosis) crashCauses() (causes []cause.Cause) {
	for _, crash := range d.crashList {
		if d.blocks(crash) {
			c := cause.New(crash.Reason, "%s", crash.Message).About("group " + crash.Group)
			c.Revision, c.Pod = crash.Revision, path.Dir(crash.Container)
			if w := d.workloadOf(crash.Group); w != nil {
				c.Placement = w.Placement
			}
			causes = append(causes, c)
		}
	}
	return causes
}

// blocks reports whether a crash is a blocker, and not only a warning. After one crash, the next group may take as long as it needs to load.
func (d *Diagnosis) blocks(crash v1alpha1.Crash) bool {
	return crash.InARow > 1 || d.awaitsReplacement(crash)
}

func (d *Diagnosis) awaitsReplacement(crash v1alpha1.Crash) bool {
	return slices.ContainsFunc(d.live, func(leader Pod) bool { return leader.UID == crash.LeaderUID })
}

// hasCrashed reports whether a pod's group awaits its replacement. What its containers show then are only symptoms.
func (d *Diagnosis) hasCrashed(pod Pod) bool {
	return slices.ContainsFunc(d.crashList, func(c v1alpha1.Crash) bool { return c.Group == podstate.Group(pod.Pod) && d.awaitsReplacement(c) })
}

// stoppingGroups explains the wait for a group that is being recreated. Its new pods need the old ones' names.
func (d *Diagnosis) stoppingGroups() (causes []cause.Cause) {
	for _, pod := range d.Pods {
		group := podstate.Group(pod.Pod)
		if !d.RolledOut && pod.DeletionTimestamp != nil && !pod.onLostNode() && d.workloadOf(group) != nil {
			causes = append(causes, cause.New(v1alpha1.ReasonInstancesProvisioning, "group %s is recreated once its old pods have stopped", group))
		}
	}
	return causes
}
