package fetcher

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
)

// sourceVariable matches the keys of a source's Secret that become variables.
var sourceVariable = regexp.MustCompile(`^(HF_\w+|AWS_\w+|(?i:(https?|no)_proxy))$`)

// pullSecretKey is the key of an image pull Secret. The registry client reads such a file from $REGISTRY_AUTH_FILE.
const pullSecretKey = ".dockerconfigjson" //nolint:gosec // A name, not a credential.

// setEnvironment gives the process one source's Secret, from the folder where that is mounted, until restore is called.
// Models are fetched one after another, so no source sees another's credentials.
func setEnvironment(secretDir string) (restore func(), err error) {
	var undo []func() error
	restore = func() {
		for _, step := range undo {
			_ = step() // Only a malformed name could fail, and each was set before.
		}
	}
	if secretDir == "" {
		return restore, nil
	}
	keys, err := os.ReadDir(secretDir)
	if err != nil {
		return restore, err
	}
	for _, key := range keys {
		name, file := key.Name(), filepath.Join(secretDir, key.Name())
		value := file
		if name == pullSecretKey {
			name = "REGISTRY_AUTH_FILE"
		} else if !sourceVariable.MatchString(name) {
			continue
		} else if value, err = readValue(file); err != nil {
			return restore, err
		}
		if earlier, set := os.LookupEnv(name); set {
			undo = append(undo, func() error { return os.Setenv(name, earlier) })
		} else {
			undo = append(undo, func() error { return os.Unsetenv(name) })
		}
		if os.Setenv(name, value) != nil {
			return restore, fmt.Errorf("the key %s of the source's Secret is not text", name)
		}
	}
	return restore, nil
}

func readValue(file string) (string, error) {
	data, err := os.ReadFile(file)
	return fetch.DecodeText(data), err
}
