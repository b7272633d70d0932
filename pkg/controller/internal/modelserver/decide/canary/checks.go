package canary

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

// checkFaults returns what is wrong with the checks beyond what the schema can see. Their Secrets are needed only while a canary runs.
func checkFaults(in Input) (faults []cause.Cause) {
	spec, status := in.Server.Spec.Rollout.Canary, in.Server.Status.Canary
	for i, check := range ptr.Deref(spec, v1alpha1.Canary{}).Checks {
		if _, err := regexp.Compile(check.Expect); err != nil {
			faults = append(faults, cause.New(v1alpha1.ReasonInvalidSpec, "spec.rollout.canary.checks[%d].expect: %v", i, err))
		}
		if check.Body != "" && !json.Valid([]byte(check.Body)) {
			faults = append(faults, cause.New(v1alpha1.ReasonInvalidSpec, "spec.rollout.canary.checks[%d].body is not JSON", i))
		}
	}
	for _, ref := range refdata.OfChecks(spec) {
		switch source := in.Sources[ref.ID]; {
		case in.Sources == nil || status == nil || status.Phase != v1alpha1.CanaryPhaseRunning:
		case !source.Found:
			faults = append(faults, cause.New(v1alpha1.ReasonSourceNotFound, "%s does not exist (%s); create it", ref.ID, ref.Use))
		case !slices.Contains(source.Keys, ref.Keys[0]):
			faults = append(faults, cause.New(v1alpha1.ReasonSourceKeyNotFound, "%s has no key %q (%s); add the key", ref.ID, ref.Keys[0], ref.Use))
		}
	}
	return faults
}

// checksFor gives a pod its checks once its server is ready, which its agent has no way to know.
// A pod that was made before a check got its token waits for its successor.
func (c *canary) checksFor(pod *corev1.Pod) (checks []agentapi.Check, await bool) {
	for _, check := range c.spec.Checks {
		token := render.TokenEnv(check)
		lacksToken := token != "" && !slices.ContainsFunc(podstate.Agent(&pod.Spec).Env, func(v corev1.EnvVar) bool { return v.Name == token })
		if lacksToken || !podstate.ServerIsReady(pod) || len(c.checkFaults) > 0 {
			return nil, true
		}
		checks = append(checks, agentapi.Check{Name: check.Name, Path: check.Path, Body: check.Body, Expect: check.Expect, Timeout: check.Timeout.Duration, TokenEnv: token})
	}
	return checks, false
}

// failedCheck returns why a check has failed in one of the canary's pods, or "".
// The reply is redacted before it is cut or escaped, since only a whole value is recognized.
func (c *canary) failedCheck() (failure string) {
	for i := range c.Pods {
		v := c.Agents[c.Pods[i].UID].Verdict
		if v == nil || v.FailedCheck == "" || !c.isOwn(&c.Pods[i]) {
			continue
		}
		if c.Sources == nil {
			return "a check has failed; see the log of the canary's agent"
		}
		text := cause.SingleLine(c.Sources.Redact(v.FailedCheck))
		if v.FailedCheckReply != "" {
			text += fmt.Sprintf(", and begins with %q", strings.ToValidUTF8(c.Sources.RedactStart(v.FailedCheckReply, agentapi.QuotedCheckReplyBytes), ""))
		}
		failure = max(failure, text)
	}
	return failure
}
