package cli

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
)

// mood is a line's sign and, on a terminal, its colour.
type mood struct{ sign, colour string }

var (
	good    = mood{"✓", "32"}
	bad     = mood{"✗", "31"}
	waiting = mood{"…", "33"}
	warning = mood{"!", "33"}
)

func moodOf(fine bool) mood {
	if fine {
		return good
	}
	return bad
}

type node struct {
	mood       mood
	head, text string
	children   []node
}

func (r report) String() string {
	var out strings.Builder
	r.draw(&out, r.tree(), "", "")
	return strings.TrimSuffix(out.String(), "\n")
}

func (r report) draw(out *strings.Builder, n node, first, rest string) {
	head := n.mood.sign + " " + oneLine(n.head)
	if r.colour {
		head = "\x1b[" + n.mood.colour + "m" + head + "\x1b[0m"
	}
	fmt.Fprintln(out, strings.TrimRight(first+head+"  "+oneLine(n.text), " "))
	for i, child := range n.children {
		if i < len(n.children)-1 {
			r.draw(out, child, rest+"├─ ", rest+"│  ")
		} else {
			r.draw(out, child, rest+"└─ ", rest+"   ")
		}
	}
}

func (r report) tree() node {
	root := node{mood: moodOf(r.Ready), head: "modelserver/" + r.Name}
	ready := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionReady)
	if ready != nil {
		root.text = fmt.Sprintf("%s, %s ready, revision %d", ready.Reason, r.Status.ReplicaSummary, r.Status.LatestRevision)
	}
	add := func(m mood, head, text string) {
		root.children = append(root.children, node{mood: m, head: head, text: text})
	}
	if !r.Current {
		add(waiting, "out of date", "the controller has not seen the latest change; if this lasts, check that it runs")
	}
	listed := func(c *metav1.Condition) bool {
		return slices.ContainsFunc(r.Status.Blockers, func(b v1alpha1.Blocker) bool { return b.Reason == c.Reason })
	}
	// These two can be bad news that is no blocker.
	if c := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionStalled); c != nil && c.Status == metav1.ConditionTrue && !listed(c) {
		add(bad, c.Reason, c.Message)
	}
	if held := r.Status.Rollback; held != nil && !slices.ContainsFunc(root.children, func(n node) bool { return n.head == v1alpha1.ReasonRolledBack }) {
		add(warning, v1alpha1.ReasonRolledBack, fmt.Sprintf("revision %d runs in place of the spec. %s: %s", held.To, held.Reason, held.Message))
	}
	if c := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionModelVerified); c != nil && c.Status == metav1.ConditionFalse && !listed(c) {
		add(warning, c.Reason, c.Message)
	}
	root.children = append(root.children, r.blockers(func(b v1alpha1.Blocker) bool {
		return !slices.ContainsFunc(r.Status.Placements, func(p v1alpha1.PlacementStatus) bool { return p.Name == b.Placement })
	})...)
	for _, p := range r.Status.Placements {
		root.children = append(root.children, r.placement(p))
	}
	if r.DefaultProbe != "" {
		add(warning, "DefaultProbe", fmt.Sprintf("container %q has only a TCP probe, which cannot see a model that is still loading; "+
			"see `kubectl modelkeel probe set`", r.DefaultProbe))
	}
	return root
}

func (r report) placement(p v1alpha1.PlacementStatus) node {
	n := node{
		mood: moodOf(p.ReadyReplicas >= p.Replicas), head: "placement/" + p.Name, text: fmt.Sprintf("%d/%d ready", p.ReadyReplicas, p.Replicas),
		children: r.blockers(func(b v1alpha1.Blocker) bool { return b.Placement == p.Name }),
	}
	for _, pod := range r.Pods {
		if pod.Placement != p.Name {
			continue
		}
		child := node{mood: moodOf(pod.Ready), head: "pod/" + pod.Name}
		if i := slices.IndexFunc(r.Status.Blockers, func(b v1alpha1.Blocker) bool { return slices.Contains(b.PodNames, pod.Name) }); i >= 0 {
			child.text = r.Status.Blockers[i].Reason
		}
		if pod.Restarts > 0 {
			child.text += fmt.Sprintf(" (restarts: %d)", pod.Restarts)
		}
		n.children = append(n.children, child)
	}
	return n
}

func (r report) blockers(here func(v1alpha1.Blocker) bool) (nodes []node) {
	for _, b := range r.Status.Blockers {
		if !here(b) {
			continue
		}
		n := node{mood: bad, head: b.Reason, text: b.Message}
		if cause.Priority(b.Reason) <= cause.Waiting {
			n.mood = waiting
		}
		if b.Revision != 0 && b.Revision != r.Status.LatestRevision {
			n.head += fmt.Sprintf(" (revision %d)", b.Revision)
		}
		nodes = append(nodes, n)
	}
	return nodes
}
