package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

// maxKeyBytes stops a weights file that was given as a key from being read whole.
const maxKeyBytes = 1 << 20

// readKey reads the file that a flag names and parses it.
func readKey[Key any](flag, path string, parse func(pem []byte) (Key, error)) (key Key, err error) {
	if path == "" {
		return key, fmt.Errorf("--%s is required", flag)
	}
	f, err := os.Open(path)
	if err != nil {
		return key, fmt.Errorf("--%s: %w", flag, err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxKeyBytes+1))
	if err != nil {
		return key, fmt.Errorf("--%s: %w", flag, err)
	}
	if len(data) > maxKeyBytes {
		return key, fmt.Errorf("--%s %q: larger than 1 MiB, so it is not a key", flag, path)
	}
	if key, err = parse(data); err != nil {
		return key, fmt.Errorf("--%s %q: %w", flag, path, err)
	}
	return key, nil
}

// fromCurrentFolder anchors a file flag, which pkg/oms would read as relative to the model.
func fromCurrentFolder(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	return filepath.Abs(path)
}

// refuseFlags makes cmd answer flags of model_signing that it lacks with the
// name of the missing feature, in place of "unknown flag".
func refuseFlags(cmd *cobra.Command, features map[string]string) {
	for flag, feature := range features {
		cmd.Flags().Func(flag, "", func(string) error { return fmt.Errorf("%s are not supported", feature) })
		cmd.Flags().Lookup(flag).Hidden = true
	}
}
