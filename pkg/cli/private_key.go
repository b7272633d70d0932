package cli

import (
	"crypto"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/modelkeel/modelkeel/pkg/cli/internal/kms"
	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

const passwordVariable = "MODELKEEL_KEY_PASSWORD" //nolint:gosec // It is the name of a variable.

// privateKeyFlags say which key signs.
type privateKeyFlags struct{ keyFile, passwordFile string }

func (k *privateKeyFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&k.keyFile, "private-key", "", "an ECDSA `key`: a PEM file, - for standard input, env://NAME, or a KMS key such as awskms:///alias/models")
	flags.StringVar(&k.passwordFile, "password-file", "", "`file` whose first line is the password of an encrypted key (default: $"+passwordVariable+")")
}

func (k *privateKeyFlags) isInKMS() bool {
	return uri.IsURI(k.keyFile) && !strings.HasPrefix(k.keyFile, envScheme)
}

// read returns a key only if it is of a kind that can sign models.
func (k *privateKeyFlags) read(cmd *cobra.Command) (key crypto.Signer, signer oms.Signer, err error) {
	if k.isInKMS() && k.passwordFile != "" {
		return nil, nil, errors.New("--password-file is not for a key in a KMS")
	}
	if k.isInKMS() {
		key, err = kms.Open(cmd.Context(), k.keyFile)
	} else if key, err = k.readPEM(cmd.InOrStdin()); err != nil {
		return nil, nil, err
	}
	if err == nil {
		signer, err = oms.KeySigner(key)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("--private-key %q: %w", k.keyFile, err)
	}
	return key, signer, nil
}

// signer has a KMS sign once on trial, so that a missing permission is found before a model is hashed.
func (k *privateKeyFlags) signer(cmd *cobra.Command) (oms.Signer, error) {
	_, signer, err := k.read(cmd)
	if err != nil || !k.isInKMS() {
		return signer, err
	}
	if _, err := signer(cmd.Context(), "text/plain", []byte("a trial of the key, which vouches for nothing")); err != nil {
		return nil, fmt.Errorf("--private-key %q cannot sign: %w", k.keyFile, err)
	}
	return signer, nil
}

const envScheme = "env://"

var variableName = regexp.MustCompile(`^[A-Za-z_]\w{0,99}$`)

// parse hands the key's text to the given function, from wherever the flag says that it is.
func (k *privateKeyFlags) parse(stdin io.Reader, parse func(pem []byte) (crypto.Signer, error)) (key crypto.Signer, err error) {
	var pem []byte
	switch name, inVariable := strings.CutPrefix(k.keyFile, envScheme); {
	case inVariable && !variableName.MatchString(name):
		return nil, errors.New("--private-key takes the name of a variable after env://, without a $") // The flag may hold the key itself.
	case inVariable:
		if pem = []byte(os.Getenv(name)); len(pem) == 0 {
			err = errors.New("that variable is empty or not set")
		}
	case k.keyFile == "-":
		pem, err = readSmall(stdin, "standard input")
	default:
		key, err = readFlagFile("private-key", k.keyFile, parse)
		// A key in base64, as CI systems hold one, has over 160 characters, and may have been given in place of a name.
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok && len(k.keyFile) > 160 {
			err = fmt.Errorf("--private-key: %w; this takes the name of a file, not its content", pathErr.Err)
		}
		return key, err
	}
	if err == nil {
		key, err = parse(pem)
	}
	if err != nil {
		return nil, fmt.Errorf("--private-key %q: %w", k.keyFile, err)
	}
	return key, nil
}

func (k *privateKeyFlags) readPEM(stdin io.Reader) (crypto.Signer, error) {
	password, source, err := k.password()
	if err != nil {
		return nil, err
	}
	key, err := k.parse(stdin, func(pem []byte) (crypto.Signer, error) { return oms.ParsePrivateKey(pem, []byte(password)) })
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
func (k *privateKeyFlags) refuseSecrets(tokenFile string) func(oms.Entry) error {
	// If Stat fails, there is no such file, and SameFile is false.
	key, _ := os.Stat(k.keyFile)
	if k.keyFile == "-" {
		key, _ = os.Stdin.Stat()
	}
	password, _ := os.Stat(k.passwordFile)
	token, _ := os.Stat(tokenFile)
	return func(file oms.Entry) error {
		const format = "the %s %q lies in the model's folder, as %q, and would be signed with it; move it out"
		switch {
		case os.SameFile(key, file.Info):
			return fmt.Errorf(format, "private key", k.keyFile, file.Name)
		case os.SameFile(token, file.Info):
			return fmt.Errorf(format, "identity token", tokenFile, file.Name)
		case os.SameFile(password, file.Info):
			return fmt.Errorf(format, "password file", k.passwordFile, file.Name)
		}
		return nil
	}
}
