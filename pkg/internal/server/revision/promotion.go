package revision

import (
	"fmt"
	"strings"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Promotion is the value of the annotation that ends a canary's step: "<revision>/<step>".
// With a Step of 0 it ends all of them, and is spelt "<revision>/full".
type Promotion struct {
	Revision int64
	Step     int32
}

func (p Promotion) String() string {
	if p.Step == 0 {
		return fmt.Sprintf("%d/full", p.Revision)
	}
	return fmt.Sprintf("%d/%d", p.Revision, p.Step)
}

// AskedOf reports whether the server's annotation asks for this promotion of its latest revision.
// A value that was there when that revision was made is a leftover, such as that of an earlier server of the same name.
// The revision may have leading zeros.
func (p Promotion) AskedOf(server *v1alpha1.ModelServer, latest *Revision) bool {
	text := server.Annotations[v1alpha1.AnnotationPromote]
	return strings.TrimLeft(withoutNonce(text), "0") == p.String() && text != latest.Annotations[v1alpha1.AnnotationPromote]
}
