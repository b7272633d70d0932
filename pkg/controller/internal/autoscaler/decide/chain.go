package decide

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Outcome is the answer of a whole policy. If no entry decided, the count stays as it is.
type Outcome struct {
	Answer
	// DecidedBy is the id of the entry that ended the chain, or empty if none did.
	DecidedBy string
	Entries   []Entry
	// FromZero is true if the target has zero replicas, or still awaits its first pod after that.
	FromZero bool
}

// Entry is what one entry of a chain said.
type Entry struct {
	ID string
	Answer
}

// Evaluate asks a policy that has passed [Validate]. A policy that is not a chain counts as a chain of one entry.
func Evaluate(policy *v1alpha1.Policy, in Inputs) Outcome {
	chain := policy.Chain
	if policy.Type != v1alpha1.PolicyChain {
		chain = []v1alpha1.ChainEntry{{Policy: *policy}}
	}
	out := Outcome{Answer: Answer{NoScaleDown: true}, FromZero: in.Current == 0 || in.AwaitsFirstPod}
	for i := range chain {
		entry := Entry{ID: cmp.Or(chain[i].ID, strconv.Itoa(i)), Answer: Answer{Result: v1alpha1.ResultNotReached}}
		if out.DecidedBy == "" {
			if entry.Answer = answer(&chain[i].Policy, entryPath(rootPath, i), in); entry.Need != nil {
				return Outcome{Answer: entry.Answer}
			}
			expires := earliest(out.Expires, entry.Expires)
			if entry.endsChain() {
				out.Answer, out.DecidedBy = entry.Answer, entry.ID
			}
			out.Expires = expires
		}
		out.Entries = append(out.Entries, entry)
	}
	out.NoScaleDown = out.NoScaleDown || in.Waiting > 0
	return out
}

func validateChain(chain []v1alpha1.ChainEntry, path string) error {
	for i := range chain {
		if err := validate(&chain[i].Policy, entryPath(path, i)); err != nil {
			return err
		}
	}
	return nil
}

func entryPath(path string, index int) string { return fmt.Sprintf("%s.chain[%d]", path, index) }
