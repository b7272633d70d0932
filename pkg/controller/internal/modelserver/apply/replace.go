package apply

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// operation is one step of a JSON patch.
type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

// replaceContent replaces each top-level field that is wanted, such as the spec, whole. The metadata and the status stay.
// It is a patch, because the controller may not update add-ons, and has only their metadata.
func (a *Applier) replaceContent(ctx context.Context, wanted, live manifest.Object) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(manifest.Marshal([]manifest.Object{wanted})[0]), &fields); err != nil {
		return err
	}
	delete(fields, "metadata")
	delete(fields, "status")
	fields["metadata/resourceVersion"], _ = json.Marshal(live.GetResourceVersion()) // The precondition.
	var operations []operation
	for name, value := range fields {
		operations = append(operations, operation{Op: "add", Path: "/" + name, Value: value})
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	return a.client.Patch(ctx, emptyLike(wanted), client.RawPatch(types.JSONPatchType, patch))
}
