package fetch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// The annotations of a layer.
const (
	modelPackPath = "org.cncf.model.filepath"
	// olderModelPackPath is from before ModelPack moved to the CNCF. Its media types were renamed then too.
	olderModelPackPath = "org.cnai.model.filepath"
	orasPath           = "org.opencontainers.image.title"
	// orasUnpack marks a folder that ORAS has packed into a tar file.
	orasUnpack = "io.deis.oras.content.unpack"
)

// layersByName parses a manifest of a repository. It returns nil with an error.
// Only for a container image does an error suggest an image volume: containerd mounts no other artifact.
func layersByName(text []byte, repository string) (map[string]v1.Descriptor, error) {
	manifest, err := v1.ParseManifest(bytes.NewReader(text))
	switch {
	case err != nil:
		return nil, errors.New("the manifest is malformed")
	case manifest.MediaType.IsIndex():
		return nil, errors.New("it is an index of several manifests; name one of them with @sha256: and its digest, or if it is a container image, mount it as an image volume in place of a source")
	case len(manifest.Layers) == 0:
		return nil, errors.New("the manifest has no layers; push the model's files with `oras push`")
	case isContainerImage(manifest):
		return nil, errors.New("it is a container image; mount it as an image volume in place of a source")
	}
	layers := map[string]v1.Descriptor{}
	for _, layer := range manifest.Layers {
		file := strings.TrimPrefix(cmp.Or(layer.Annotations[modelPackPath], layer.Annotations[olderModelPackPath], layer.Annotations[orasPath]), "./")
		switch _, repeated := layers[file]; {
		case repeated || layer.Size < 0 || layer.Digest.Hex == "":
			return nil, fmt.Errorf("the manifest lists the layer %.200q twice, or without a size or a digest", file)
		case isTar(layer, file):
			return nil, fmt.Errorf("a layer is a tar archive, and a source needs a layer for each file; "+
				"unpack each such layer, as with `oras blob fetch --output layer.tar %s@%s && tar xf layer.tar && rm layer.tar`, "+
				"and in the model's folder run `find . -type f -exec oras push %[1]s:files {} +`", repository, layer.Digest)
		case file == "":
			return nil, fmt.Errorf("a layer of the type %.100q has no file name; "+
				"save it under one, as with `oras blob fetch --output model.gguf %s@%s`, and run `oras push %[2]s:files model.gguf`", layer.MediaType, repository, layer.Digest)
		case !fs.ValidPath(file) || file == ".":
			return nil, fmt.Errorf("a layer is named %.200q, which is not a path inside the model; push the files from the model's own folder", file)
		}
		layers[file] = layer
	}
	return layers, nil
}

// isContainerImage looks at the layers too, since Ollama gives its models the config type of an image.
func isContainerImage(manifest *v1.Manifest) bool {
	return manifest.Config.MediaType.IsConfig() && !slices.ContainsFunc(manifest.Layers, func(layer v1.Descriptor) bool { return !layer.MediaType.IsLayer() })
}

func isTar(layer v1.Descriptor, file string) bool {
	kind := string(layer.MediaType)
	isModelPack := strings.HasPrefix(kind, "application/vnd.cncf.model.") || strings.HasPrefix(kind, "application/vnd.cnai.model.")
	// ORAS gives a plain file the media type of a tar layer, so that type tells nothing about a layer with a name.
	return layer.Annotations[orasUnpack] == "true" || isModelPack && !strings.HasSuffix(kind, ".raw") || file == "" && strings.Contains(kind, ".tar")
}
