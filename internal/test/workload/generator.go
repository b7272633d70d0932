package workload

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/modelkeel/modelkeel/internal/test/engine"
)

const (
	// Duration is how long a workload lasts if no request waits. A player may send nothing after it.
	Duration = 15 * time.Second
	// ScaleUpDuration takes its place in a workload with a [ScaleUp].
	ScaleUpDuration = time.Minute
	// utilisation is the share of the slots that a workload aims to keep busy.
	utilisation = 0.68
	// replyTokens is the mean length of a reply. Real replies are longer, but a run must hold hundreds.
	replyTokens = 60
)

type generator struct {
	Options
	random *rand.Rand
	engine engine.Config
	keys   int
}

func newGenerator(options Options) *generator {
	return &generator{Options: options, random: rand.New(rand.NewPCG(options.Seed, 0)), engine: engine.Default()}
}

var words = strings.Fields("able back call data each fact give hand idea just keep last make name open part read same take used very work year zone")

func (g *generator) text(tokens int) string {
	var text strings.Builder
	for text.Len() < tokens*engine.BytesPerToken {
		text.WriteString(words[g.random.IntN(len(words))])
		text.WriteByte(' ')
	}
	return text.String()
}

func (g *generator) system(tokens int) engine.Message {
	return engine.Message{Role: "system", Content: g.Nonce + g.text(tokens)}
}

func (g *generator) user(meanTokens int) engine.Message {
	return engine.Message{Role: "user", Content: g.text(g.length(meanTokens))}
}

// length draws from a log-normal distribution: most texts are short, and a few are up to five times the mean.
func (g *generator) length(mean int) int {
	const sigma = 0.7
	return min(5*mean, 1+int(float64(mean)*math.Exp(sigma*g.random.NormFloat64()-sigma*sigma/2)))
}

// pause draws from an exponential distribution.
func (g *generator) pause(mean time.Duration) time.Duration {
	return time.Duration(g.random.ExpFloat64() * float64(mean))
}

func (g *generator) within(limit time.Duration) time.Duration {
	return time.Duration(g.random.Int64N(int64(limit)))
}

// key returns a new key. Keys differ between seeds, so that no lucky or unlucky hash repeats.
func (g *generator) key() string {
	g.keys++
	return strconv.FormatUint(g.Seed, 10) + "-" + strconv.Itoa(g.keys)
}

// service is how long a request holds its slot.
func (g *generator) service(uncached, reply int) time.Duration {
	return g.engine.FirstToken(uncached) + g.engine.Rest(reply)
}

func (g *generator) busySlots() float64 { return utilisation * float64(g.Pods*g.engine.Slots) }

// gap is the mean time between requests that gives the utilisation.
func (g *generator) gap(uncached int) time.Duration {
	return time.Duration(float64(g.service(uncached, replyTokens)) / g.busySlots())
}

// arrivals returns clients of one request each, which come at random times and do not wait for each other.
func (g *generator) arrivals(gap time.Duration, next func() Request) []Client {
	clients := make([]Client, Duration/gap)
	for i := range clients {
		clients[i] = Client{Start: g.within(Duration), Requests: []Request{next()}}
	}
	return clients
}
