package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

const outOfDate = "the controller has not seen the latest change; if this lasts, check that the controller runs"

// style is a line's symbol and, on a terminal, its ANSI colour.
type style struct{ symbol, colour string }

var (
	styleOK      = style{"✓", "32"}
	styleFailed  = style{"✗", "31"}
	styleWaiting = style{"…", "33"}
	styleWarning = style{"!", "33"}
)

func styleOf(ok bool) style {
	if ok {
		return styleOK
	}
	return styleFailed
}

func styleOfReason(reason string) style {
	if cause.IsFault(reason) {
		return styleFailed
	}
	return styleWaiting
}

type treeNode struct {
	style       style
	title, text string
	children    []treeNode
}

func (r serverReport) String() string {
	var out strings.Builder
	r.draw(&out, r.tree(), "", "")
	return strings.TrimSuffix(out.String(), "\n")
}

func (r serverReport) draw(out *strings.Builder, n treeNode, prefix, childPrefix string) {
	title := n.style.symbol + " " + oneLine(n.title)
	if r.colour {
		title = "\x1b[" + n.style.colour + "m" + title + "\x1b[0m"
	}
	fmt.Fprintln(out, strings.TrimRight(prefix+title+"  "+oneLine(n.text), " "))
	for i, child := range n.children {
		if i < len(n.children)-1 {
			r.draw(out, child, childPrefix+"├─ ", childPrefix+"│  ")
		} else {
			r.draw(out, child, childPrefix+"└─ ", childPrefix+"   ")
		}
	}
}

func (r serverReport) tree() treeNode {
	root := treeNode{style: styleOf(r.Ready), title: "modelserver/" + r.Name}
	ready := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionReady)
	if ready != nil {
		root.text = fmt.Sprintf("%s, %s ready", ready.Reason, r.Status.ReplicaSummary)
	}
	if ready != nil && !r.onHub {
		root.text += fmt.Sprintf(", revision %d", r.Status.LatestRevision)
	}
	add := func(s style, title, text string) {
		root.children = append(root.children, treeNode{style: s, title: title, text: text})
	}
	if !r.Current {
		add(styleWaiting, "out of date", outOfDate)
	}
	isShownBelow := func(c *metav1.Condition) bool {
		return slices.ContainsFunc(r.Status.Blockers, func(b v1alpha1.Blocker) bool { return b.Reason == c.Reason }) ||
			slices.ContainsFunc(r.Status.Clusters, func(m v1alpha1.ClusterStatus) bool { return m.Reason == c.Reason })
	}
	// A stall, a rollback and a failed check can each be there without a blocker.
	if c := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionStalled); c != nil && c.Status == metav1.ConditionTrue && !isShownBelow(c) {
		add(styleFailed, c.Reason, c.Message)
	}
	if rollback := r.Status.Rollback; rollback != nil && !slices.ContainsFunc(root.children, func(n treeNode) bool { return n.title == v1alpha1.ReasonRolledBack }) {
		add(styleWarning, v1alpha1.ReasonRolledBack, fmt.Sprintf("revision %d runs in place of the spec. %s: %s", rollback.To, rollback.Reason, rollback.Message))
	}
	if c := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionModelVerified); c != nil && c.Status == metav1.ConditionFalse && !isShownBelow(c) {
		add(styleWarning, c.Reason, c.Message)
	}
	root.children = append(root.children, r.parts()...)
	if r.AutoscalersError != "" {
		add(styleWarning, "autoscaler unknown", r.AutoscalersError)
	}
	for _, w := range r.Status.Warnings {
		add(styleWarning, w.Reason, w.Message)
	}
	return root
}

// parts returns the blockers of the whole server, and then its clusters, placements and Autoscalers.
func (r serverReport) parts() []treeNode {
	nodes := r.blockers(func(b v1alpha1.Blocker) bool {
		return b.Cluster == "" && !slices.ContainsFunc(r.Status.Placements, func(p v1alpha1.PlacementStatus) bool { return p.Name == b.Placement })
	})
	for _, c := range r.Status.Clusters {
		nodes = append(nodes, r.cluster(c))
	}
	for _, p := range r.Status.Placements {
		nodes = append(nodes, r.placement(p))
	}
	if r.Status.Canary != nil {
		nodes = append(nodes, r.canary())
	}
	if r.Activator != "" {
		nodes = append(nodes, r.activator())
	}
	for _, a := range r.Autoscalers {
		if r.onHub {
			nodes = append(nodes, treeNode{style: styleWarning, title: "autoscaler/" + a.Name, text: "it acts only in the clusters that a policy sends it to; see its status there"})
		} else {
			nodes = append(nodes, a.tree())
		}
	}
	return nodes
}

func (r serverReport) cluster(c v1alpha1.ClusterStatus) treeNode {
	ready := c.Reason == v1alpha1.ReasonRolledOut || c.Reason == v1alpha1.ReasonScaledToZero || c.Reason == v1alpha1.ReasonSuspended
	n := treeNode{
		style: styleOf(ready), title: "cluster/" + c.Name, text: fmt.Sprintf("%d/%d ready", c.ReadyReplicas, c.Replicas),
		children: r.blockers(func(b v1alpha1.Blocker) bool { return b.Cluster == c.Name }),
	}
	// A rollback is no blocker, and the status has no room for the blockers of every cluster.
	if !ready && !slices.ContainsFunc(r.Status.Blockers, func(b v1alpha1.Blocker) bool { return b.Cluster == c.Name && b.Reason == c.Reason }) {
		n.children = append([]treeNode{{style: styleOfReason(c.Reason), title: c.Reason, text: c.Message}}, n.children...)
	}
	return n
}

func (a autoscalerReport) tree() treeNode {
	n := treeNode{style: styleWaiting, title: "autoscaler/" + a.Name, text: "the controller has not seen it yet"}
	if ready := meta.FindStatusCondition(a.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		n.style = styleOf(ready.Status == metav1.ConditionTrue)
		n.text = fmt.Sprintf("%s, %d desired; %s", ready.Reason, a.Status.DesiredReplicas, ready.Message)
	}
	for _, kind := range []string{v1alpha1.ConditionDegraded, v1alpha1.ConditionScalingLimited} {
		if c := meta.FindStatusCondition(a.Status.Conditions, kind); c != nil && c.Status == metav1.ConditionTrue {
			n.children = append(n.children, treeNode{style: styleWarning, title: c.Reason, text: c.Message})
		}
	}
	return n
}

func (r serverReport) placement(p v1alpha1.PlacementStatus) treeNode {
	n := treeNode{
		style: styleOf(p.ReadyReplicas >= p.Replicas), title: "placement/" + p.Name, text: fmt.Sprintf("%d/%d ready", p.ReadyReplicas, p.Replicas),
		children: r.blockers(func(b v1alpha1.Blocker) bool { return b.Placement == p.Name }),
	}
	switch {
	case p.StandsInSince != nil:
		n.text += fmt.Sprintf(", stands in for %s since %s", p.FallbackFor, p.StandsInSince.UTC().Format(time.RFC3339))
	case p.FallbackFor != "":
		n.text += fmt.Sprintf(", the fallback for %s once a pod there has had no room for fallbackAfter", p.FallbackFor)
	}
	// A cause that a fallback makes up for is no blocker.
	if len(n.children) == 0 && p.Message != "" && slices.ContainsFunc(r.Status.Placements, func(f v1alpha1.PlacementStatus) bool { return f.FallbackFor == p.Name && f.Replicas > 0 }) {
		n.style, n.children = styleWarning, []treeNode{{style: styleWarning, title: p.Reason, text: p.Message}}
	}
	n.children = append(n.children, r.pods(func(pod podReport) bool {
		return pod.Placement == p.Name && pod.Role != v1alpha1.RoleCanary && pod.Group == ""
	})...)
	n.children = append(n.children, r.groups(p.Name)...)
	return n
}

func (r serverReport) groups(placement string) (nodes []treeNode) {
	leaders := sets.New[string]()
	for _, pod := range r.Pods {
		if pod.Placement == placement && pod.Group != "" {
			leaders.Insert(pod.Group)
		}
	}
	for _, leader := range sets.List(leaders) {
		serves := slices.ContainsFunc(r.Pods, func(pod podReport) bool { return pod.Name == leader }) &&
			!slices.ContainsFunc(r.Pods, func(pod podReport) bool { return pod.Group == leader && !pod.Ready })
		nodes = append(nodes, treeNode{style: styleOf(serves), title: "group/" + leader, children: r.pods(func(pod podReport) bool { return pod.Group == leader })})
	}
	return nodes
}

func (r serverReport) canary() treeNode {
	c := r.Status.Canary
	n := treeNode{style: styleWaiting, title: fmt.Sprintf("canary of revision %d", c.Revision), text: fmt.Sprintf("%s, step %d, weight %d", c.Phase, c.Step, c.Weight)}
	if c.Phase == v1alpha1.CanaryPhaseFailed {
		n.style = styleFailed
	}
	side := func(title string, counts v1alpha1.RequestCounts) treeNode {
		return treeNode{style: styleWaiting, title: title, text: fmt.Sprintf("%d requests, %d errors (%.1f%%)",
			counts.Requests, counts.Errors, 100*float64(counts.Errors)/float64(max(counts.Requests, 1)))}
	}
	n.children = append([]treeNode{side("canary", c.Canary), side("stable", c.Stable)}, r.pods(func(pod podReport) bool { return pod.Role == v1alpha1.RoleCanary })...)
	return n
}

func (r serverReport) activator() treeNode {
	n := treeNode{style: styleWaiting, title: r.Activator, text: "the activator holds requests until a pod is ready"}
	switch {
	case !slices.ContainsFunc(r.Pods, func(pod podReport) bool { return pod.Role == v1alpha1.RoleActivator && pod.Ready }):
		n.style, n.text = styleFailed, "the activator has no ready pod, so requests are refused"
	case r.Activator == suspended:
		n.style, n.text = styleOK, "the activator answers requests with 503 until spec.suspend is false"
	case r.Activator == asleep:
		n.style, n.text = styleOK, "the activator holds requests until the server is scaled up"
	}
	n.children = r.pods(func(pod podReport) bool { return pod.Role == v1alpha1.RoleActivator })
	return n
}

func (r serverReport) pods(include func(podReport) bool) (nodes []treeNode) {
	for _, pod := range r.Pods {
		if !include(pod) {
			continue
		}
		n := treeNode{style: styleOf(pod.Ready), title: "pod/" + pod.Name}
		if i := slices.IndexFunc(r.Status.Blockers, func(b v1alpha1.Blocker) bool { return slices.Contains(b.PodNames, pod.Name) }); i >= 0 {
			n.text = r.Status.Blockers[i].Reason
		}
		if pod.Restarts > 0 {
			n.text += fmt.Sprintf(" (restarts: %d)", pod.Restarts)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func (r serverReport) blockers(include func(v1alpha1.Blocker) bool) (nodes []treeNode) {
	for _, b := range r.Status.Blockers {
		if !include(b) {
			continue
		}
		n := treeNode{style: styleOfReason(b.Reason), title: b.Reason, text: b.Message}
		if r.onHub && b.Placement != "" && b.Placement != v1alpha1.DefaultPlacement {
			n.title += fmt.Sprintf(" (placement %s)", b.Placement)
		}
		if !r.onHub && b.Revision != 0 && b.Revision != r.Status.LatestRevision {
			n.title += fmt.Sprintf(" (revision %d)", b.Revision)
		}
		nodes = append(nodes, n)
	}
	return nodes
}
