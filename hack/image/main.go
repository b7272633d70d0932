// Command image packs static programs into an image, without Docker.
//
//	image -name NAME -programs A,B -tar FILE DIR/amd64
//	image -name NAME -programs A,B -push DIR/amd64 DIR/arm64
//
// Each folder is named for its architecture and holds the programs. The first program is the entry point.
package main

import (
	"archive/tar"
	"bytes"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const programDir = "modelkeel/bin/"

func main() {
	log.SetFlags(0)
	reference := flag.String("name", "", "the image's name, with its tag")
	archive := flag.String("tar", "", "the archive to write")
	push := flag.Bool("push", false, "push to the registry in the name")
	list := flag.String("programs", "", "the programs to pack, separated by commas")
	flag.Parse()
	programs := strings.Split(*list, ",")

	tag, err := name.NewTag(*reference)
	switch {
	case err != nil:
	case *push:
		err = pushIndex(tag, flag.Args(), programs)
	default:
		err = writeArchive(tag, *archive, flag.Arg(0), programs)
	}
	if err != nil {
		log.Fatal("image: ", err)
	}
}

func writeArchive(tag name.Tag, archive, dir string, programs []string) error {
	image, err := build(dir, programs)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(archive, tag, image)
}

func pushIndex(tag name.Tag, dirs, programs []string) error {
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, dir := range dirs {
		platform := &v1.Platform{OS: "linux", Architecture: filepath.Base(dir)}
		image, err := build(dir, programs)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("pushing %s: %w", tag, err)
	}
	digest, err := index.Digest()
	log.Printf("pushed %s@%s", tag, digest)
	return err
}

// build holds no time, so the same programs give the same digest.
func build(dir string, programs []string) (v1.Image, error) {
	files, err := pack(dir, programs)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(files)), nil
	}, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: filepath.Base(dir), RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/" + programDir + programs[0]},
			User:       "65532:65532",
			Labels: map[string]string{
				"org.opencontainers.image.source":   "https://github.com/modelkeel/modelkeel",
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func pack(dir string, programs []string) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, folder := range []string{"modelkeel/", programDir} {
		if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: folder, Mode: 0o755}); err != nil {
			return nil, err
		}
	}
	for _, program := range programs {
		data, err := os.ReadFile(filepath.Join(dir, program))
		if err != nil {
			return nil, err
		}
		if err := w.WriteHeader(&tar.Header{Name: programDir + program, Mode: 0o755, Size: int64(len(data))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}
