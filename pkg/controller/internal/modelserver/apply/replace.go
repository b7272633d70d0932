package apply

import (
	"context"
	"encoding/json"

	"gomodules.xyz/jsonpatch/v2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// replaceContent replaces each top-level field that is wanted, such as the spec, whole. The metadata and the status stay.
// It is a patch, because the controller may not update add-ons, and has only their metadata.
func (a *Applier) replaceContent(ctx context.Context, wanted, live manifest.Object) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(wanted)
	if err != nil {
		return err
	}
	operations := []jsonpatch.Operation{jsonpatch.NewOperation("add", "/metadata/resourceVersion", live.GetResourceVersion())} // The precondition.
	for name, value := range fields {
		if name != "metadata" && name != "status" {
			operations = append(operations, jsonpatch.NewOperation("add", "/"+name, value))
		}
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	return a.client.Patch(ctx, emptyLike(wanted), client.RawPatch(types.JSONPatchType, patch))
}
