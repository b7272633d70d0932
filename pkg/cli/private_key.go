package cli

import (
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

const passwordVariable = "MODELKEEL_KEY_PASSWORD" //nolint:gosec // It is the name of a variable.

// privateKeyFlags say which key signs.
type privateKeyFlags struct{ keyFile, passwordFile string }

func (k *privateKeyFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&k.keyFile, "private-key", "", "PEM `file` with an ECDSA private key (required)")
	flags.StringVar(&k.passwordFile, "password-file", "", "`file` whose first line is the password of an encrypted key (default: $"+passwordVariable+")")
}

func (k *privateKeyFlags) read() (crypto.Signer, error) {
	password, source, err := k.password()
	if err != nil {
		return nil, err
	}
	key, err := readFlagFile("private-key", k.keyFile, func(pem []byte) (crypto.Signer, error) {
		return oms.ParsePrivateKey(pem, []byte(password))
	})
	switch {
	case errors.Is(err, oms.ErrPasswordRequired) && k.passwordFile != "":
		return nil, fmt.Errorf("%w: %s is empty", err, source)
	case errors.Is(err, oms.ErrPasswordRequired):
		return nil, fmt.Errorf("%w; give it with --password-file or %s", err, passwordVariable)
	case errors.Is(err, oms.ErrWrongPassword) && password != strings.TrimSpace(password):
		return nil, fmt.Errorf("%w (the password in %s begins or ends with a space, which counts as part of it)", err, source)
	case errors.Is(err, oms.ErrWrongPassword):
		return nil, fmt.Errorf("%w (the password was read from %s)", err, source)
	}
	return key, err
}

// password returns the key's password without a line end, and where it comes from.
func (k *privateKeyFlags) password() (password, source string, err error) {
	if k.passwordFile == "" {
		return strings.TrimRight(os.Getenv(passwordVariable), "\r\n"), passwordVariable, nil
	}
	password, err = readFlagFile("password-file", k.passwordFile, func(data []byte) (string, error) {
		line, _, _ := strings.Cut(string(data), "\n")
		return strings.TrimSuffix(line, "\r"), nil
	})
	// This error would print the flag's value, which may be the password itself.
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("--password-file: %w; this takes the name of a file that holds the password", pathErr.Err)
	}
	return password, fmt.Sprintf("the first line of %q", k.passwordFile), err
}

// refuseSecrets returns an [oms.SignOptions.CheckFile] that refuses to sign the key or its password file,
// which would then have to be shipped with the model. It catches `keygen` followed by `sign .`.
// It compares files and not paths, so it sees through symbolic and hard links.
func (k *privateKeyFlags) refuseSecrets() func(oms.Entry) error {
	// If Stat fails, there is no such file, and SameFile is false.
	key, _ := os.Stat(k.keyFile)
	password, _ := os.Stat(k.passwordFile)
	return func(file oms.Entry) error {
		const format = "the %s %q lies in the model's folder, as %q, and would be signed with it; move it out"
		switch {
		case os.SameFile(key, file.Info):
			return fmt.Errorf(format, "private key", k.keyFile, file.Name)
		case os.SameFile(password, file.Info):
			return fmt.Errorf(format, "password file", k.passwordFile, file.Name)
		}
		return nil
	}
}
