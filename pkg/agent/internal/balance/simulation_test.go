package balance_test

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/internal/test/engine"
	"github.com/modelkeel/modelkeel/internal/test/workload"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/balance"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/prompt"
)

var seeds = flag.Uint64("seeds", 2, "how many runs of each workload on 8 pods are pooled")

// reportDelay is how late the scheduler hears from a pod.
const reportDelay = 2 * time.Millisecond

// simulation plays a workload on engines with slots, a queue and a prefix cache.
type simulation struct {
	workload.Workload
	now time.Duration
	// events are in reverse order of their times.
	events []event
	pods   []*simulatedPod
	// route calls start with the pod for a request. changed is called after each change of a pod's load.
	route   func(client int, r workload.Request, start func(pod int, ticket balance.Ticket))
	changed func(pod int, report balance.Report)
	// firstTokens are in milliseconds.
	firstTokens []float64
}

type event struct {
	at  time.Duration
	act func()
}

type simulatedPod struct {
	balance.State
	cache *engine.Cache
	busy  int
	queue []func()
}

func (s *simulation) after(delay time.Duration, act func()) {
	at := s.now + delay
	i, _ := slices.BinarySearchFunc(s.events, at, func(e event, at time.Duration) int { return cmp.Compare(at, e.at) })
	s.events = slices.Insert(s.events, i, event{at, act})
}

func (s *simulation) addPods(total int) {
	for len(s.pods) < total {
		s.pods = append(s.pods, &simulatedPod{State: balance.State{Available: true}, cache: engine.NewCache(s.Engine.CacheTokens)})
		s.changed(len(s.pods)-1, balance.Report{State: balance.State{Available: true}})
	}
}

func (s *simulation) run(pods int) {
	from, until := time.Duration(0), time.Duration(math.MaxInt64)
	if up := s.ScaleUp; up != nil {
		from, until = up.At, up.At+up.Window
		s.addPods(up.From)
		s.after(up.At, func() { s.addPods(pods) })
	} else {
		s.addPods(pods)
	}
	for i, client := range s.Clients {
		var send func(requests []workload.Request)
		send = func(requests []workload.Request) {
			if len(requests) == 0 || s.now+requests[0].Think > until {
				return
			}
			s.after(requests[0].Think, func() {
				sent := s.now
				s.route(i, requests[0], func(pod int, ticket balance.Ticket) {
					s.serve(pod, requests[0], ticket, func() {
						if sent >= from {
							s.firstTokens = append(s.firstTokens, (s.now-sent).Seconds()*1000)
						}
					}, func() { send(requests[1:]) })
				})
			})
		}
		s.after(client.Start, func() { send(client.Requests) })
	}
	for len(s.events) > 0 {
		next := s.events[len(s.events)-1]
		s.now, s.events = next.at, s.events[:len(s.events)-1]
		next.act()
	}
}

func (s *simulation) serve(i int, r workload.Request, ticket balance.Ticket, firstToken, done func()) {
	pod, text, arrived := s.pods[i], engine.Prompt(r.Messages), s.now
	timing := balance.Timing{Load: pod.Load, Uncached: ticket.Uncached}
	pod.Load++
	s.changed(i, balance.Report{State: pod.State, Arrived: []uint64{ticket.Number}})
	start := func() {
		pod.busy++
		blocks := engine.Blocks(text)
		s.after(s.Engine.FirstToken(engine.Tokens(text)-pod.cache.Match(blocks)), func() {
			pod.cache.Add(blocks)
			pod.Streaming, timing.FirstToken = pod.Streaming+1, s.now-arrived
			s.changed(i, balance.Report{State: pod.State, Timings: []balance.Timing{timing}})
			firstToken()
			s.after(s.Engine.Rest(r.MaxTokens), func() {
				pod.cache.Add(engine.Blocks(text + engine.Reply(r.MaxTokens)))
				pod.Load, pod.Streaming, pod.busy = pod.Load-1, pod.Streaming-1, pod.busy-1
				if len(pod.queue) > 0 {
					pod.queue[0]()
					pod.queue = pod.queue[1:]
				}
				s.changed(i, balance.Report{State: pod.State})
				done()
			})
		})
	}
	if pod.busy < s.Engine.Slots {
		start()
	} else {
		pod.queue = append(pod.queue, start)
	}
}

// withScheduler has each request arrive at a random pod.
func (s *simulation) withScheduler(random *rand.Rand) {
	scheduler, starts, asks := balance.NewScheduler(0), map[uint64]func(int, balance.Ticket){}, uint64(0)
	now := func() time.Time { return time.Unix(0, 0).Add(s.now) }
	dispatch := func() {
		for _, grant := range scheduler.Grants(now()) {
			pod, _ := strconv.Atoi(grant.Pod)
			starts[grant.ID](pod, grant.Ticket)
		}
	}
	joined := 0
	s.changed = func(pod int, report balance.Report) {
		if pod == joined {
			scheduler.Join(strconv.Itoa(pod), true)
			joined++
		}
		s.after(reportDelay, func() {
			scheduler.Report(strconv.Itoa(pod), report)
			dispatch()
		})
	}
	s.route = func(_ int, r workload.Request, start func(int, balance.Ticket)) {
		asks++
		starts[asks] = start
		scheduler.Ask(strconv.Itoa(random.IntN(len(s.pods))), balance.Ask{ID: asks, Blocks: prompt.Read(r.Body()).Blocks}, now())
		dispatch()
	}
}

// withLeastConnections is a central balancer that knows every load at once, and takes equal pods in turn.
func (s *simulation) withLeastConnections(*rand.Rand) {
	last := 0
	s.route = func(_ int, _ workload.Request, start func(int, balance.Ticket)) {
		best := (last + 1) % len(s.pods)
		for offset := range s.pods {
			if i := (last + 1 + offset) % len(s.pods); s.pods[i].Load < s.pods[best].Load {
				best = i
			}
		}
		last = best
		start(best, balance.Ticket{})
	}
}

// withBoundedHashing is a central balancer that hashes the workload's best key, and keeps each pod below 125% of the mean load.
func (s *simulation) withBoundedHashing(*rand.Rand) {
	s.route = func(_ int, r workload.Request, start func(int, balance.Ticket)) {
		total, best, bestScore := 1, 0, uint64(0)
		for _, pod := range s.pods {
			total += pod.Load
		}
		for i, pod := range s.pods {
			score := xxhash.Sum64String(r.Key + "/" + strconv.Itoa(i))
			if score >= bestScore && float64(pod.Load) < math.Ceil(1.25*float64(total)/float64(len(s.pods))) {
				best, bestScore = i, score
			}
		}
		start(best, balance.Ticket{})
	}
}

// play returns the mean and the 95th percentile of the time to the first token.
func play(kind workload.Kind, pods int, runs uint64, balancer func(*simulation, *rand.Rand)) (mean, p95 float64) {
	var times []float64
	for seed := range runs {
		s := &simulation{Workload: kind.New(workload.Options{Pods: pods, Seed: seed}), changed: func(int, balance.Report) {}}
		balancer(s, rand.New(rand.NewPCG(seed, 0)))
		s.run(pods)
		times = append(times, s.firstTokens...)
	}
	slices.Sort(times)
	for _, t := range times {
		mean += t / float64(len(times))
	}
	return mean, times[len(times)*95/100]
}

func TestTheSchedulerIsAsFastAsTheBetterOfTwoCentralBalancers(t *testing.T) {
	for pods, runs := range map[int]uint64{3: *seeds, 8: *seeds, 200: 1} {
		for _, kind := range workload.Kinds() {
			t.Run(fmt.Sprintf("%s on %d pods", kind.Name, pods), func(t *testing.T) {
				t.Parallel()
				mean, p95 := play(kind, pods, runs, (*simulation).withScheduler)
				leastMean, leastP95 := play(kind, pods, runs, (*simulation).withLeastConnections)
				hashMean, hashP95 := play(kind, pods, runs, (*simulation).withBoundedHashing)
				t.Logf("%s: ours %.0f/%.0f ms, least connections %.0f/%.0f, hashing %.0f/%.0f", t.Name()[len("TestTheSchedulerIsAsFastAsTheBetterOfTwoCentralBalancers/"):],
					mean, p95, leastMean, leastP95, hashMean, hashP95)
				assert.LessOrEqual(t, mean, 1.1*min(leastMean, hashMean), "the mean")
				assert.LessOrEqual(t, p95, 1.1*min(leastP95, hashP95), "the 95th percentile")
			})
		}
	}
}
