package balance_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/balance"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/prompt"
)

var start = time.Unix(1e9, 0)

type scheduler struct {
	*balance.Scheduler
	limit int
}

// newScheduler has the pods 0, 1 and so on, with these loads.
func newScheduler(limit int, loads ...int) scheduler {
	s := scheduler{balance.NewScheduler(0), limit}
	for i, load := range loads {
		s.Join(strconv.Itoa(i), true)
		s.set(i, load)
	}
	return s
}

func (s scheduler) set(pod, load int, arrived ...uint64) {
	s.Report(strconv.Itoa(pod), balance.Report{State: balance.State{Load: load, Limit: s.limit, Available: true}, Arrived: arrived})
}

// pods returns the pod of each grant that is due.
func (s scheduler) pods(now time.Time) (pods string) {
	for _, grant := range s.Grants(now) {
		pods += grant.Pod
	}
	return pods
}

func (s scheduler) ask(from int, blocks []prompt.Block) string {
	s.Ask(strconv.Itoa(from), balance.Ask{Blocks: blocks}, start)
	return s.pods(start)
}

func promptOf(text string) []prompt.Block {
	return prompt.Read([]byte(`{"prompt": "` + strings.Repeat(text, 8000/len(text)) + `"}`)).Blocks
}

func TestARequestOnItsWayCountsAsLoadUntilItArrivesOrIsLongOverdue(t *testing.T) {
	s := newScheduler(0, 2, 0, 1)
	assert.Equal(t, "1210", s.ask(0, nil)+s.ask(0, nil)+s.ask(0, nil)+s.ask(0, nil))
	s = newScheduler(1, 0)
	assert.Equal(t, "0", s.ask(0, nil)+s.ask(0, nil))
	assert.Equal(t, "0", s.pods(start.Add(time.Minute)))
}

func TestThePodWithThePromptIsPreferredUntilItIsClearlyBusier(t *testing.T) {
	for loads, want := range map[[2]int]string{{3, 0}: "0", {4, 0}: "1", {50, 40}: "0", {51, 40}: "1"} {
		s := newScheduler(0, loads[:]...)
		s.Ask("0", balance.Ask{Blocks: promptOf("a"), Taken: true}, start)
		assert.Equal(t, want, s.ask(1, promptOf("a")), loads)
	}
}

func TestAPromptThatEveryoneSuddenlySendsIsSoonSpread(t *testing.T) {
	s := newScheduler(0, 0, 0, 0, 0)
	for i := range 100 {
		s.Ask("0", balance.Ask{Blocks: promptOf(fmt.Sprintf("%03d", i)), Taken: true}, start)
	}
	pods := map[string]int{}
	for range 6 {
		pods[s.ask(0, promptOf("a"))]++
	}
	assert.Len(t, pods, 4)
}

func TestAPodNearlyHasOnlyShortPromptsAndThoseThatGoOnFromItsOwn(t *testing.T) {
	chat := func(messages ...string) []prompt.Block {
		return prompt.Read([]byte(`{"messages": [{"a": "` + strings.Join(messages, `"}, {"a": "`) + `"}]}`)).Blocks
	}
	long := strings.Repeat("x", 4000)
	var served balance.Served
	served.Add(prompt.Hash(chat(long, "one")))
	assert.Equal(t, []bool{true, true, false, false},
		[]bool{served.NearlyHas(chat("hello")), served.NearlyHas(chat(long, "one", "two")), served.NearlyHas(chat(long, "other")), served.NearlyHas(chat(long, "one", long))})
}

func TestAPodThatQueuesIsAvoidedOnceAWaitHasCostMoreThanThePrompt(t *testing.T) {
	for wait, want := range map[time.Duration]string{50 * time.Millisecond: "0", 2 * time.Second: "1"} {
		s := newScheduler(0, 2, 0)
		s.Ask("0", balance.Ask{Blocks: promptOf("a"), Taken: true}, start)
		s.Report("0", balance.Report{State: balance.State{Load: 2, Streaming: 2, Available: true}, Timings: []balance.Timing{{Load: 2, FirstToken: wait}}})
		assert.Equal(t, want, s.ask(1, promptOf("a")), wait)
	}
}

func TestWaitingRequestsGoInOrderToTheFirstPodWithRoom(t *testing.T) {
	s := newScheduler(2, 2, 2)
	for id := range uint64(4) {
		s.Ask(strconv.Itoa(int(id%2)), balance.Ask{ID: id, Blocks: promptOf("a")}, start)
	}
	assert.Empty(t, s.Grants(start))
	s.Cancel("0", 0)
	s.set(1, 1)
	grants := s.Grants(start)
	require.Len(t, grants, 1)
	assert.Equal(t, "1 1", fmt.Sprint(grants[0].ID, " ", grants[0].Pod))
	s.set(1, 2, grants[0].Number)
	s.Leave("1")
	assert.Equal(t, 1, s.Waiting(), "its requests have gone with it")
	s.Join("2", true)
	s.set(2, 0)
	assert.Equal(t, "2", s.pods(start))
}

func TestAPodThatIsUnavailableUnreadyOrUnreachableGetsNoRequestOfAnother(t *testing.T) {
	for name, exclude := range map[string]func(scheduler){
		"unavailable": func(s scheduler) { s.Report("0", balance.Report{}) },
		"failing":     func(s scheduler) { s.Report("0", balance.Report{State: balance.State{Available: true, Failing: true}}) },
		"unready":     func(s scheduler) { s.Join("0", false) },
		"left":        func(s scheduler) { s.Leave("0") },
		"forgotten":   func(s scheduler) { s.Forget(func(name string) bool { return name == "0" }) },
		"unreachable": func(s scheduler) { s.Ask("1", balance.Ask{Failed: "0", Taken: true}, start) },
	} {
		s := newScheduler(0, 0, 9)
		s.Ask("0", balance.Ask{Blocks: promptOf("a"), Taken: true}, start)
		exclude(s)
		assert.Equal(t, "1", s.ask(1, promptOf("a")), name)
		s.Ask("1", balance.Ask{}, start)
		assert.Equal(t, name == "unreachable", s.pods(start.Add(balance.BenchTime)) == "0", name)
	}
	s := newScheduler(1, 5)
	s.Report("0", balance.Report{})
	assert.Equal(t, "0", s.ask(0, nil), "if no pod takes requests, they stay")
}

func TestPodsThatAllFailAreStillBalanced(t *testing.T) {
	s := newScheduler(0, 0, 0)
	s.Report("0", balance.Report{State: balance.State{Load: 5, Available: true, Failing: true}})
	s.Report("1", balance.Report{State: balance.State{Available: true, Failing: true}})
	assert.Equal(t, "1", s.ask(0, nil))
}

// BenchmarkGrant shows that a request costs the same among few pods and many.
func BenchmarkGrant(b *testing.B) {
	var prompts [][]prompt.Block
	for i := range 1000 {
		prompts = append(prompts, promptOf(fmt.Sprintf("%04d", i)))
	}
	for _, pods := range []int{8, 200} {
		b.Run(fmt.Sprint(pods, " pods"), func(b *testing.B) {
			s, i := newScheduler(0, make([]int, pods)...), 0
			for b.Loop() {
				i++
				s.Ask("0", balance.Ask{Blocks: prompts[i%len(prompts)]}, start)
				grant := s.Grants(start)[0]
				s.Report(grant.Pod, balance.Report{State: balance.State{Load: i % 5, Available: true}, Arrived: []uint64{grant.Number}})
			}
		})
	}
}
