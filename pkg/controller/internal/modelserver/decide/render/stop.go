package render

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// planStop decides how a pod with a proxy stops. A container has only one preStop hook, so a server with its own does not drain.
// But most such hooks only sleep until load balancers have noticed, and the proxy's stop delay takes their place.
func (r *renderer) planStop(routes []route) {
	route, found := r.proxiedRoute(routes)
	if !found {
		return
	}
	r.stopDelay = cmp.Or(r.server.Spec.Proxy.StopDelay.Duration, agentapi.StopDelay)
	delay, containers := r.stopDelay, []*corev1.Container{r.main, route.container}
	for _, c := range containers {
		if !hasPreStopHook(c) {
			continue
		}
		sleep, onlySleeps := sleepOf(c.Lifecycle.PreStop)
		if !onlySleeps {
			return
		}
		delay = max(delay, sleep)
	}
	for _, c := range containers {
		if hasPreStopHook(c) {
			c.Lifecycle.PreStop = nil
		}
	}
	r.drains, r.stopDelay = true, delay
}

var sleepCommand = regexp.MustCompile(`^(?:(?:/usr)?(?:/bin/)?(?:ba)?sh -c )?(?:/usr)?(?:/bin/)?sleep ([0-9]{1,5})s?$`)

// sleepOf returns how long a hook sleeps, if that is all that it does.
func sleepOf(hook *corev1.LifecycleHandler) (_ time.Duration, onlySleeps bool) {
	if hook.Sleep != nil {
		return time.Duration(min(hook.Sleep.Seconds, maxSleepSeconds)) * time.Second, true
	}
	if hook.Exec == nil {
		return 0, false
	}
	match := sleepCommand.FindStringSubmatch(strings.TrimSpace(strings.Join(hook.Exec.Command, " ")))
	if match == nil {
		return 0, false
	}
	sleep, err := time.ParseDuration(match[1] + "s")
	return sleep, err == nil
}

// maxSleepSeconds keeps a duration from overflowing.
const maxSleepSeconds = 99_999
