package kube

import (
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

// Recorder records the Events of one reconciler, and logs each. Events expire, so the log is what remains of an incident.
type Recorder struct {
	Events events.EventRecorder
	Action string
	Log    logr.Logger
}

// NewRecorder returns a Recorder whose Events have the given action.
func NewRecorder(mgr manager.Manager, action string) Recorder {
	return Recorder{mgr.GetEventRecorder("modelkeel"), action, mgr.GetLogger()}
}

// Record records one Event. Kubernetes merges Events that differ only in their note, unless they are related to different objects.
func (r Recorder) Record(about client.Object, related runtime.Object, kind, reason, note string) {
	note = cause.Cut(note)
	r.Log.Info(note, "action", r.Action, "namespace", about.GetNamespace(), "name", about.GetName(), "type", kind, "reason", reason)
	r.Events.Eventf(about, related, kind, reason, r.Action, "%s", note)
}
