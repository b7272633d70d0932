package refdata

import (
	"hash/maphash"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/fingerprint"
)

// Source is what is known of an object that a pod refers to. It has none of the object's values.
type Source struct {
	Found bool
	Keys  []string
	Bytes int64
	// Content is a hash of what a copy would contain. A Secret's hash never leaves the controller's memory.
	Content string
	// SharedWith is the value of the annotation that lists the namespaces which may import the object.
	SharedWith string
	// Pending is true for a claim that has no volume yet.
	Pending bool

	secrets []secret
}

// secret is enough to recognize one of a Secret's values in a text.
type secret struct {
	length int
	sum    uint64
}

// Shorter values would blank out ordinary words, and longer ones do not fit in the text that a status quotes.
const minSecret, maxSecret = 5, agentapi.MaxRedactedBytes

var seed = maphash.MakeSeed()

// Sources has the objects that were read. An object that is not in it does not exist.
type Sources map[ID]Source

// OfConfigMap describes a ConfigMap that exists.
func OfConfigMap(c *corev1.ConfigMap) Source {
	s := Source{
		Found: true, SharedWith: c.Annotations[v1alpha1.AnnotationShareWith],
		Content: fingerprint.Of(corev1.ConfigMap{Data: c.Data, BinaryData: c.BinaryData}),
	}
	addData(&s, c.Data)
	addData(&s, c.BinaryData)
	return s
}

// OfSecret describes a Secret that exists.
func OfSecret(c *corev1.Secret) Source {
	s := Source{Found: true, SharedWith: c.Annotations[v1alpha1.AnnotationShareWith], Content: fingerprint.Of(corev1.Secret{Type: TypeOfCopy(c), Data: c.Data})}
	addData(&s, c.Data)
	for _, value := range c.Data {
		if text := strings.TrimSpace(string(value)); minSecret <= len(text) && len(text) <= maxSecret {
			s.secrets = append(s.secrets, secret{len(text), maphash.String(seed, text)})
		}
	}
	return s
}

// TypeOfCopy returns the type of an imported copy. Kubernetes must not take a copied token for one of the copy's own namespace.
func TypeOfCopy(source *corev1.Secret) corev1.SecretType {
	if source.Type == corev1.SecretTypeServiceAccountToken {
		return corev1.SecretTypeOpaque
	}
	return source.Type
}

func addData[Value string | []byte](s *Source, data map[string]Value) {
	for key, value := range data {
		s.Keys, s.Bytes = append(s.Keys, key), s.Bytes+int64(len(key)+len(value))
	}
}

// IsSharedWith reports whether a namespace may import the object.
func (s Source) IsSharedWith(namespace string) bool {
	return slices.ContainsFunc(strings.Split(s.SharedWith, ","), func(name string) bool {
		name = strings.TrimSpace(name)
		return name == "*" || name == namespace
	})
}

// Redact blanks out the Secrets' values in text that a container has written.
func (sources Sources) Redact(text string) string { return sources.RedactStart(text, len(text)) }

// RedactStart is [Sources.Redact] for the first bytes of a text. It also blanks out a value that only begins in those.
func (sources Sources) RedactStart(text string, bytes int) string {
	hidden := make([]bool, len(text))
	for _, source := range sources {
		for _, s := range source.secrets {
			for at := 0; at+s.length <= len(text); at++ {
				if maphash.String(seed, text[at:at+s.length]) == s.sum {
					copy(hidden[at:], slices.Repeat([]bool{true}, s.length))
				}
			}
		}
	}
	var out strings.Builder
	for i := range min(len(text), bytes) {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString("[secret]")
		}
	}
	return out.String()
}
