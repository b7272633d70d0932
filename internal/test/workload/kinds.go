package workload

import (
	"math"
	"slices"
	"time"

	"github.com/modelkeel/modelkeel/internal/test/engine"
)

// keepAlive is three workers for every two pods, each with its own instructions and connection. One reply in five is long.
// A pod has two slots, so that three workers on it collide.
func keepAlive(g *generator) Workload {
	const question = 50
	g.engine.Slots = 2
	clients := make([]Client, (3*g.Pods+1)/2)
	for i := range clients {
		client := Client{Start: g.within(time.Second / 2), OwnConnection: true}
		system, key := g.system(200), g.key()
		for at := client.Start; at < Duration; {
			mean := 12
			if g.random.IntN(5) == 0 {
				mean = 120
			}
			request := Request{Think: g.pause(30 * time.Millisecond), Messages: []engine.Message{system, g.user(question)}, MaxTokens: g.length(mean), Key: key}
			client.Requests = append(client.Requests, request)
			at += request.Think + g.service(question, request.MaxTokens)
		}
		clients[i] = client
	}
	return Workload{Engine: g.engine, Clients: clients}
}

func conversations(g *generator) Workload {
	return Workload{Engine: g.engine, Clients: g.chatUsers(Duration)}
}

// chatUsers returns users who hold one conversation of 6 to 14 turns after another, all with the same system prompt.
func (g *generator) chatUsers(until time.Duration) []Client {
	const question, think = 120, 600 * time.Millisecond
	system, service := g.system(2000), g.service(question, replyTokens)
	clients := make([]Client, int(math.Round(g.busySlots()*float64(service+think)/float64(service))))
	for i := range clients {
		client := Client{Start: g.within(service + think)}
		for at := client.Start; at < until; {
			history, key := []engine.Message{system}, g.key()
			for turns := 6 + g.random.IntN(9); turns > 0 && at < until; turns-- {
				history = append(history, g.user(question))
				request := Request{Think: g.pause(think), Messages: slices.Clip(history), MaxTokens: g.length(replyTokens), Key: key}
				client.Requests = append(client.Requests, request)
				history = append(history, engine.Message{Role: "assistant", Content: engine.Reply(request.MaxTokens)})
				at += request.Think + g.service(question, request.MaxTokens)
			}
		}
		clients[i] = client
	}
	return clients
}

// manyPrompts is four applications for each pod, with system prompts of 2,000 to 4,000 tokens. With 8 pods, the prompts fill
// three caches. Some applications are more popular than others.
func manyPrompts(g *generator) Workload {
	// Even a good balancer computes each prompt once or twice.
	const question, meanUncached = 80, 700
	systems, keys := make([]engine.Message, 4*g.Pods), make([]string, 4*g.Pods)
	for i := range systems {
		systems[i], keys[i] = g.system(2000+g.random.IntN(2001)), g.key()
	}
	return Workload{Engine: g.engine, Clients: g.arrivals(g.gap(meanUncached), func() Request {
		// Squaring gives Zipf's law with an exponent of one half.
		draw := g.random.Float64()
		i := int(draw * draw * float64(len(systems)))
		return Request{Messages: []engine.Message{systems[i], g.user(question)}, MaxTokens: g.length(replyTokens), Key: keys[i]}
	})}
}

// onePrompt is the same prompt from everyone, as in a load test or in sampling many answers.
func onePrompt(g *generator) Workload {
	messages := []engine.Message{g.system(1000), g.user(80)}
	return Workload{Engine: g.engine, Clients: g.arrivals(g.gap(0), func() Request {
		return Request{Messages: messages, MaxTokens: g.length(replyTokens), Key: g.key()}
	})}
}

// bursts sends half of its requests steadily, and half in batches that each arrive within 50 ms.
func bursts(g *generator) Workload {
	const question, period = 200, 1500 * time.Millisecond
	system, gap := g.system(500), 2*g.gap(question)
	next := func() Request {
		return Request{Messages: []engine.Message{system, g.user(question)}, MaxTokens: g.length(replyTokens), Key: g.key()}
	}
	clients := g.arrivals(gap, next)
	for at := time.Duration(0); at < Duration; at += period {
		start := at + g.within(period/2)
		for range int(math.Round((0.5 + g.random.Float64()) * float64(period) / float64(gap))) {
			clients = append(clients, Client{Start: start + g.within(50*time.Millisecond), Requests: []Request{next()}})
		}
	}
	return Workload{Engine: g.engine, Clients: clients}
}

// scaleUp is the conversations on half of the pods, until the others come. Users wait for their replies, so the queues stay bounded.
func scaleUp(g *generator) Workload {
	return Workload{
		Engine: g.engine, Clients: g.chatUsers(ScaleUpDuration),
		ScaleUp: &ScaleUp{From: max(1, g.Pods/2), At: 3 * time.Second, Window: 10 * time.Second},
	}
}
