package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes stops a weights file that was given in place of a key from being read whole.
const maxFileBytes = 1 << 20

// readSmallFile returns a text file as UTF-8, without a byte order mark.
func readSmallFile(path string) ([]byte, error) {
	// The error of os.Open would print the path, which here may be a private key.
	if strings.Contains(path, "-----BEGIN") {
		return nil, errors.New("this takes the name of a file, not its content")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readSmall(f, strconv.Quote(path))
}

func readSmall(text io.Reader, name string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(text, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than 1 MiB, so it is not the right file", name)
	}
	return data, err
}

// readFlagFile reads the file that a flag names and parses it.
func readFlagFile[T any](flag, path string, parse func(data []byte) (T, error)) (parsed T, err error) {
	if path == "" {
		return parsed, fmt.Errorf("--%s is required", flag)
	}
	data, err := readSmallFile(path)
	if err != nil {
		return parsed, fmt.Errorf("--%s: %w", flag, err)
	}
	if parsed, err = parse(data); err != nil {
		return parsed, fmt.Errorf("--%s %q: %w", flag, path, err)
	}
	return parsed, nil
}

// fromCurrentFolder makes a path absolute, because pkg/oms reads a relative path from the model.
func fromCurrentFolder(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	return filepath.Abs(path)
}
