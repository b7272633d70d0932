package refdata

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/fingerprint"
	"github.com/modelkeel/modelkeel/pkg/internal/names"
)

// Source is what is known of an object that a pod refers to. It holds none of the object's values.
type Source struct {
	Found bool
	Keys  []string
	Bytes int64
	// Content is a hash of a ConfigMap's data.
	Content string
}

// Sources holds what has been read. What is not in it does not exist.
type Sources map[ID]Source

// OfConfigMap describes a ConfigMap that exists.
func OfConfigMap(c *corev1.ConfigMap) Source {
	s := Source{Found: true, Content: fingerprint.Of(corev1.ConfigMap{Data: c.Data, BinaryData: c.BinaryData})}
	addData(&s, c.Data)
	addData(&s, c.BinaryData)
	return s
}

func addData[Value string | []byte](s *Source, data map[string]Value) {
	for key, value := range data {
		s.Keys, s.Bytes = append(s.Keys, key), s.Bytes+int64(len(key)+len(value))
	}
}

// Snapshots returns the snapshot's name for each ConfigMap that gets one. If there are causes, no revision can be made.
func Snapshots(server *v1alpha1.ModelServer, sources Sources, maxBytes int64) (map[string]string, []cause.Cause) {
	snapshots := map[string]string{}
	var causes []cause.Cause
	var total int64
	for _, ref := range Of(&server.Spec.Template.Spec) {
		switch source := sources[ref.ID]; {
		case ref.Kind != ConfigMap, snapshots[ref.Name] != "":
		case !source.Found && !ref.Optional:
			causes = append(causes, notFound(ref))
		case source.Found && !slices.Contains(server.Spec.Rollout.LiveConfigMaps, ref.Name):
			snapshots[ref.Name] = names.Snapshot(server.Name, ref.Name, source.Content)
			total += source.Bytes
		}
	}
	if total > maxBytes {
		causes = append(causes, cause.New(v1alpha1.ReasonSourceTooLarge,
			"a revision would need copies of %d bytes, and the chart's referencedData.maxBytes is %d; "+
				"list the large ones among the ConfigMaps %q in rollout.liveConfigMaps", total, maxBytes, slices.Sorted(maps.Keys(snapshots))))
	}
	return snapshots, causes
}

func notFound(ref Ref) cause.Cause {
	return cause.New(v1alpha1.ReasonSourceNotFound, "%s does not exist (%s); create it, or mark the reference optional", ref.ID, ref.Use)
}
