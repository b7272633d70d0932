package group

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// silenceLimit is how long a pod may fail to answer before its last report no longer counts.
const silenceLimit = 5 * time.Second

// Own is what an agent knows of its own pod.
type Own struct {
	// Ready is the verdict on the pod's models. MayStart is stricter, and Spoiled is true if the pod is never ready again.
	Ready    bool `json:"ready,omitempty"`
	MayStart bool `json:"mayStart,omitempty"`
	Spoiled  bool `json:"spoiled,omitempty"`
	// Digests has one for each model. It is empty for a model whose last check did not pass.
	Digests []string `json:"digests,omitempty"`
	// Held is true while traffic must wait for a hash.
	Held     bool   `json:"held,omitempty"`
	Stopping bool   `json:"stopping,omitempty"`
	Retire   string `json:"retire,omitempty"`
}

// agreement is what a pod has committed itself to. No field changes once it is set, also over a restart of the agent.
type agreement struct {
	// Leader is the UID of a worker's leader. The next leader has the same name, and must not get this worker.
	Leader string `json:"leader,omitempty"`
	// Workers has the UIDs of the pods whose servers may start, in a leader. In a worker, it is set once that is one of them.
	Workers []string `json:"workers,omitempty"`
	// Broken says why a leader's group will never serve again. Revoked is true if a worker's files are the cause.
	Broken  string `json:"broken,omitempty"`
	Revoked bool   `json:"revoked,omitempty"`
}

// heard is the last that is known of another pod.
type heard struct {
	report
	// at is zero before the first report. failure says why the last question got none.
	at      time.Time
	failure string
}

func (h heard) isSilent(now time.Time) bool { return now.Sub(h.at) > silenceLimit }

// decision is what follows for a pod from all that it has heard.
type decision struct {
	agreement
	verdict  agentapi.GroupVerdict
	mayStart bool
	// open is false if a leader must answer no request, and held is true if its traffic must wait.
	open, held bool
	retire     string
	// leaderIsDone is true, in a worker, if its leader needs it no more.
	leaderIsDone bool
}

func waiting(format string, args ...any) agentapi.GroupVerdict {
	return agentapi.GroupVerdict{Message: fmt.Sprintf(format, args...)}
}

func failed(format string, args ...any) agentapi.GroupVerdict {
	return agentapi.GroupVerdict{Message: fmt.Sprintf(format, args...), Failed: true}
}

// lead decides for a leader. The workers are in the order of their indexes.
func lead(self report, workers []heard, now time.Time) decision {
	d, started := decision{agreement: self.agreement, open: true}, self.Workers != nil
	draining := false
	for i, worker := range workers {
		name := fmt.Sprint("worker ", i+1)
		objection := objectionTo(name, worker, self, now)
		if objection.Message != "" && (d.verdict.Message == "" || objection.Failed && !d.verdict.Failed) {
			d.verdict = objection
		}
		if !started {
			continue
		}
		isOurs := worker.UID == self.Workers[i]
		if d.Broken == "" && !worker.at.IsZero() {
			d.breakFor(name, worker, isOurs)
		}
		draining = draining || worker.Stopping
		d.open, d.held = d.open && isOurs && objection.Message == "", d.held || worker.Held
		if worker.Retire != "" {
			d.retire = name + ": " + worker.Retire
		}
	}
	d.startIfAllMay(self, workers)
	d.open = d.open && d.Workers != nil && (d.Broken == "" || draining)
	if d.Broken != "" {
		d.verdict = agentapi.GroupVerdict{Message: d.Broken, Broken: true, Draining: d.open, Revoked: d.Revoked}
	}
	return d
}

// breakFor notes if a worker of a started group will never serve again.
func (a *agreement) breakFor(name string, worker heard, isOurs bool) {
	switch {
	case !isOurs:
		a.Broken = name + " has been replaced"
	case worker.Spoiled:
		a.Broken, a.Revoked = name+" has been revoked for changed files", true
	case worker.Stopping:
		a.Broken = name + " is stopping"
	}
}

// startIfAllMay lets the servers start. The first time, that commits the leader to these workers.
func (d *decision) startIfAllMay(self report, workers []heard) {
	d.mayStart = d.verdict.Message == "" && d.Broken == "" && self.MayStart && !self.Held &&
		!slices.ContainsFunc(workers, func(w heard) bool { return !w.MayStart || w.Held || w.Stopping })
	if d.Workers == nil && d.mayStart {
		for _, worker := range workers {
			d.Workers = append(d.Workers, worker.UID)
		}
	}
}

// objectionTo returns why a worker keeps its group from starting or serving, or the zero value.
func objectionTo(name string, worker heard, leader report, now time.Time) agentapi.GroupVerdict {
	switch {
	case worker.isSilent(now) && leader.Workers != nil && worker.failure != "":
		return agentapi.GroupVerdict{Message: name + " does not answer its leader: " + worker.failure, Failed: true, Silent: true}
	case worker.isSilent(now):
		return waiting("the group waits for %s: %s", name, cmp.Or(worker.failure, "it has not been asked yet"))
	case !worker.Ready:
		return waiting("the group waits for %s, whose models have not verified", name)
	case worker.Leader != leader.UID:
		return waiting("the group waits for %s, which has not reached its leader", name)
	case worker.Held || leader.Held:
		return agentapi.GroupVerdict{} // No traffic flows until the digests are known.
	}
	for i, digest := range worker.Digests[:min(len(worker.Digests), len(leader.Digests))] {
		if own := leader.Digests[i]; digest != "" && own != "" && digest != own {
			return failed("%s has %s as spec.models[%d], and its leader has %s; give all nodes the same model", name, digest, i, own)
		}
	}
	return agentapi.GroupVerdict{}
}

// follow decides for a worker.
func follow(self report, leader heard, now time.Time) decision {
	d := decision{agreement: self.agreement, open: true}
	if d.Leader == "" {
		d.Leader = leader.UID
	}
	present := !leader.isSilent(now) && leader.UID == d.Leader
	d.mayStart = present && leader.Agreed && slices.Contains(leader.Workers, self.UID) && self.MayStart && slices.Equal(self.Digests, leader.Digests)
	if d.mayStart {
		d.Workers = leader.Workers
	}
	switch {
	case d.Workers != nil:
		// Before the first answer after a restart of the agent, the leader may well be draining.
		d.leaderIsDone = leader.Drained || !present && (leader.failure != "" || !leader.at.IsZero())
	case leader.isSilent(now):
		d.verdict, d.leaderIsDone = waiting("it waits for its leader: %s", cmp.Or(leader.failure, "that has not been asked yet")), true
	default:
		d.verdict, d.leaderIsDone = waiting("its server starts once all pods of its group have verified the same models"), true
	}
	return d
}
