package observe

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// podEvents selects Events of both types, since only Normal ones tell of a pull, a running hook or a kill by a probe.
// It leaves out two that every pod has and that tell nothing.
const podEvents = "involvedObject.kind=Pod,reason!=Scheduled,reason!=Created"

// maxEventsPerPod bounds the memory, whatever Events someone writes.
const maxEventsPerPod = 64

// Events keeps the Events about our pods, for the causes that show nowhere else.
// Events have no labels, so an informer would cache those of the whole cluster.
// This watches them instead, and keeps only the latest for each of our pods and each key.
type Events struct {
	api    typedcorev1.EventsGetter
	cache  client.Reader
	notify func(server types.NamespacedName)

	mu    sync.Mutex
	byPod map[podKey]map[string]podstate.PodEvent
}

type podKey struct {
	client.ObjectKey
	uid types.UID
}

// NewEvents calls notify when there is a new Event about one of a server's pods. It does nothing until it is started.
func NewEvents(api typedcorev1.EventsGetter, cache client.Reader, notify func(server types.NamespacedName)) *Events {
	return &Events{api: api, cache: cache, notify: notify, byPod: map[podKey]map[string]podstate.PodEvent{}}
}

// Start follows the Events until ctx ends.
func (e *Events) Start(ctx context.Context) error {
	var version string
	go wait.UntilWithContext(ctx, func(ctx context.Context) { version = e.follow(ctx, version) }, time.Second)
	wait.UntilWithContext(ctx, e.forgetGonePods, time.Minute)
	return nil
}

// follow watches until the watch ends, and returns the resource version to resume from.
// A watch without a version first replays all Events that exist.
func (e *Events) follow(ctx context.Context, version string) string {
	events, err := e.api.Events("").Watch(ctx, metav1.ListOptions{FieldSelector: podEvents, ResourceVersion: version})
	if err != nil {
		if ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "watching Events")
		}
		return ""
	}
	defer events.Stop()
	for change := range events.ResultChan() {
		event, ok := change.Object.(*corev1.Event)
		if !ok {
			return ""
		}
		// The replay is in no order, so it cannot be resumed from.
		if change.Type != watch.Added || version != "" {
			version = event.ResourceVersion
		}
		if change.Type != watch.Deleted {
			e.keep(ctx, event)
		}
	}
	return version
}

func (e *Events) keep(ctx context.Context, event *corev1.Event) {
	podEvent, useful := podstate.ParseEvent(event)
	key := podKey{client.ObjectKey{Namespace: event.Namespace, Name: event.InvolvedObject.Name}, event.InvolvedObject.UID}
	if !useful {
		return
	}
	if pod, ours := e.ourPod(ctx, key); ours && podEvent.Matters(pod) && e.store(key, podEvent) {
		e.notify(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Labels[v1alpha1.LabelServer]})
	}
}

// store reports whether it has kept the Event. If the pod has too many, the oldest makes room.
func (e *Events) store(key podKey, event podstate.PodEvent) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byPod[key] == nil {
		e.byPod[key] = map[string]podstate.PodEvent{}
	}
	events := e.byPod[key]
	if event.Time.Before(events[event.Key()].Time) {
		return false
	}
	events[event.Key()] = event
	if len(events) > maxEventsPerPod {
		oldest := slices.MinFunc(slices.Collect(maps.Values(events)), func(a, b podstate.PodEvent) int { return a.Time.Compare(b.Time) })
		delete(events, oldest.Key())
	}
	return true
}

// ourPod returns the cache's own copy of a pod, which must not be changed. The cache has only our pods.
func (e *Events) ourPod(ctx context.Context, key podKey) (_ *corev1.Pod, found bool) {
	var pod corev1.Pod
	err := e.cache.Get(ctx, key.ObjectKey, &pod, client.UnsafeDisableDeepCopy)
	return &pod, err == nil && pod.UID == key.uid
}

func (e *Events) forgetGonePods(ctx context.Context) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.byPod, func(key podKey, _ map[string]podstate.PodEvent) bool {
		_, found := e.ourPod(ctx, key)
		return !found
	})
}

// Of returns the Events about a pod.
func (e *Events) Of(pod *corev1.Pod) []podstate.PodEvent {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.byPod[podKey{client.ObjectKeyFromObject(pod), pod.UID}]))
}
