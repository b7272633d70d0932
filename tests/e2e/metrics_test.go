//go:build e2e

package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var (
	selector = regexp.MustCompile(`(\w+)\{([^}]*)\}`)
	equality = regexp.MustCompile(`\w+="[^"]*"`)
	grouping = regexp.MustCompile(`by \(([^)]*)\)`)
	// bareMetric is a name outside a selector, which this test would not see.
	bareMetric = regexp.MustCompile(`\b[a-z]+_\w+\b[^{("\]]`)
	ourMetric  = regexp.MustCompile(`(?m)^# TYPE (modelkeel_\w+)`)

	documentedMetric = regexp.MustCompile("`(modelkeel_\\w+)`")
)

// scrape returns a pod's series, each with the labels that its PodMonitor adds.
func scrape(c *assert.CollectT, address, added string) (series []string) {
	page, err := node.Get("http://" + address + "/metrics")
	require.NoError(c, err)
	for line := range strings.Lines(page) {
		series = append(series, strings.TrimSpace(line)+" "+added)
	}
	return series
}

// unserved returns those of a query's selectors that match no series with all the labels that it groups by.
func unserved(query string, series []string) (missing []string) {
	var labels []string
	for _, by := range grouping.FindAllStringSubmatch(query, -1) {
		labels = append(labels, strings.Split(strings.ReplaceAll(by[1]+",", ",", "= "), " ")...)
	}
	for _, match := range selector.FindAllStringSubmatch(query, -1) {
		parts := append(equality.FindAllString(match[2], -1), labels...)
		if !slices.ContainsFunc(series, func(line string) bool {
			named := strings.HasPrefix(line, match[1]+"{") || strings.HasPrefix(line, match[1]+" ")
			return named && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
		}) {
			missing = append(missing, match[0])
		}
	}
	return missing
}

func TestEachMetricOfTheAlertsAndTheDashboardIsServedAndEachOfOursIsInTheManual(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.Server("llm", m)
	server.Spec.Models[0].Signer = v1alpha1.Signer{CertificateAuthority: model.NewChain().Certify(m)}
	node.Main(server).Args = append(node.Main(server).Args, "--load", "/models/load")
	require.NoError(t, os.WriteFile(s.Dir+"/load", []byte("3"), 0o644))
	s.Serve(server, model.Answer)
	asleep, tried := node.WithActivator(s.Server("asleep", nil)), withCanary(s, s.Server("tried", nil), "steps: [{weight: 10}]")
	asleep.Spec.Replicas, asleep.Spec.Placements = new(int32(0)), []v1alpha1.Placement{{Name: "a"}, {Name: "b", FallbackFor: "a"}}
	s.Create(asleep, tried)
	s.AwaitReady(tried)
	setEnv(s, tried, "SUFFIX", "?")
	s.AwaitBlocked(tried, v1alpha1.ReasonCanaryPaused)
	s.AwaitCondition(asleep, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonScaledToZero)
	a := kube.Parse[v1alpha1.Autoscaler](t, `{metadata: {name: llm}, spec: {scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: llm},
  maxReplicas: 1, load: {metrics: [standin_requests], capacityPerReplica: 10},
  policy: {type: Webhook, webhook: {service: {name: absent}, fallback: {policy: {type: Fixed, fixed: {replicas: 1}}}}}}}`)
	s.Create(a)
	s.AwaitPolicies(a, 1, "0=FellBack")
	var whileServing []string // The load is measured only while a pod is ready.
	s.Await("the load", func(c *assert.CollectT) {
		whileServing = scrape(c, s.Leader().Status.PodIP+":8080", "")
		assert.Contains(c, whileServing, `modelkeel_autoscaler_load{autoscaler="llm",namespace="`+s.Namespace+`"} 3 `)
	})
	m.Flip(model.Weights)
	s.AwaitBlocked(server, v1alpha1.ReasonModelTampered)
	m.Flip(model.Weights)
	s.Edit(server, func() { server.Spec.ContinuousValidation.Recovery = v1alpha1.RecoveryResume }) // The next pod stays, to be scraped.
	s.AwaitReady(server)
	m.Flip(model.Weights)
	s.AwaitBlocked(server, v1alpha1.ReasonModelTampered)

	queries := chart.DashboardQueries(t)
	for _, rule := range chart.Alerts(t, "").Groups[0].Rules {
		queries = append(queries, rule.Expr.String())
	}
	agent, activator, controller := s.Pod(server).Status.PodIP+":9913", s.Pod(asleep).Status.PodIP+":9913", s.Leader().Status.PodIP+":8080"
	var series []string
	s.Await("the metrics", func(c *assert.CollectT) {
		const ofAgent = `job="modelkeel-agent" namespace= server= role=`
		series = slices.Concat(scrape(c, agent, ofAgent), scrape(c, activator, ofAgent), scrape(c, controller, `job="modelkeel-controller"`))
		page, its := strings.Join(series, "\n"), `namespace="`+s.Namespace+`"`
		assert.Contains(c, page, `modelkeel_server_blockers{`+its+`,reason="ModelTampered",server="llm"} 1 `)
		assert.Contains(c, page, `modelkeel_server_condition{condition="ModelVerified",`+its+`,reason="ModelTampered",server="llm"} 0 `)
		assert.Contains(c, page, `modelkeel_autoscaler_degraded{autoscaler="llm",`+its+`} 1 `)
		assert.Contains(c, page, `modelkeel_agent_verdicts_total{model="/models/llm",verdict="tampered"} 1 `)
		assert.Contains(c, page, `modelkeel_agent_verdicts_total{model="/models/llm",verdict="verified"} 1 `)
		assert.NotContains(c, page, `modelkeel_agent_hashing_seconds_total{model="/models/llm"} 0 `)
	})
	for _, query := range queries {
		assert.Empty(t, unserved(query, series))
		assert.NotRegexp(t, bareMetric, query+" ")
	}
	assert.Len(t, unserved(`sum by (colour) (modelkeel_agent_ready{}) + modelkeel_absent{}`, series), 2, "the check itself")

	manual := model.Read(t, repo.Path("docs/reference/observability.md"))
	for _, name := range ourMetric.FindAllStringSubmatch(strings.Join(series, "\n"), -1) {
		assert.Contains(t, manual, "`"+name[1]+"`")
	}

	repo.ForEachRelease(t, func(t *testing.T, tree string) {
		page := tree + "/docs/reference/observability.md"
		if _, err := os.Stat(page); err != nil {
			page = tree + "/docs/observability.md" // A release without docs/reference has it there.
		}
		released := documentedMetric.FindAllStringSubmatch(model.Read(t, page), -1)
		require.NotEmpty(t, released)
		var served []string
		for _, name := range ourMetric.FindAllStringSubmatch(strings.Join(slices.Concat(series, whileServing), "\n"), -1) {
			served = append(served, name[1])
		}
		for _, name := range released {
			assert.Contains(t, served, name[1], "a released metric is gone")
		}
	})

	for _, server := range []*v1alpha1.ModelServer{server, asleep, tried} {
		s.Delete(server)
	}
	s.Await("its series to go", func(c *assert.CollectT) {
		assert.Empty(c, slices.DeleteFunc(scrape(c, controller, ""), func(line string) bool {
			return !strings.HasPrefix(line, "modelkeel_server_") || !strings.Contains(line, s.Namespace)
		}))
	})
}
