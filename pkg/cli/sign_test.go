package cli_test

import (
	"encoding/pem"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"

	"github.com/modelkeel/modelkeel/internal/test/model"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

func TestASecretIsNeverSignedHoweverItIsReached(t *testing.T) {
	for name, c := range map[string]struct {
		// link puts secret, a file beside the model, within reach. The command then names it as path.
		link        func(secret string) error
		model, path string
	}{
		"in the model": {func(s string) error { return os.Rename(s, "llm/s") }, "llm", "llm/s"},
		"link to the model": {func(s string) error {
			return errors.Join(os.Rename(s, "llm/s"), os.Symlink("llm", "link"))
		}, "link", "llm/s"},
		"link to the secret": {func(s string) error {
			return errors.Join(os.Rename(s, "llm/s"), os.Symlink("llm/s", "link"))
		}, "llm", "link"},
		"hard link":         {func(s string) error { return os.Link(s, "llm/s") }, "llm", "secret"},
		"link in the model": {func(s string) error { return os.Symlink("../"+s, "llm/s") }, "llm", "secret"},
		"linked folder": {func(s string) error {
			return errors.Join(os.Mkdir("keys", 0o700), os.Rename(s, "keys/s"), os.Symlink("../keys", "llm/more"))
		}, "llm", "keys/s"},
		"the model itself": {func(string) error { return nil }, "secret", "secret"},
	} {
		for flag, noun := range map[string]string{"--private-key": "private key", "--password-file": "password file"} {
			t.Run(name+" "+flag, func(t *testing.T) {
				before := model.Read(t, signed(t).Path("model.sig"))
				write(t, "secret", model.Read(t, "modelkeel.key"))
				require.NoError(t, c.link("secret"))
				got := run(t, "sign", c.model, "--allow-symlinks", "--private-key", "modelkeel.key", flag, c.path)
				assert.Equal(t, 2, got.code)
				assert.Contains(t, got.stderr, "the "+noun+` "`+c.path+`" lies in the model's folder`)
				assert.Equal(t, before, model.Read(t, "llm/model.sig"))
			})
		}
	}
}

func TestAKeyInAnIgnoredFolderIsNotPartOfTheModel(t *testing.T) {
	m := signed(t)
	m.Write("private/keys/k.key", model.Read(t, "modelkeel.key"))
	for _, ignored := range []string{"private", "./private/keys/", "private/keys/k.key"} {
		assert.Equal(t, result{stdout: m.Digest + "\n"}, run(t, "sign", "llm", "--private-key", "llm/private/keys/k.key", "--ignore-paths", ignored))
	}
}

func TestAnEncryptedKeySignsWithAPasswordAsPeopleSaveIt(t *testing.T) {
	m := signed(t)
	der, err := pkcs8.MarshalPrivateKey(m.Key.Private, []byte(" pé "), nil)
	require.NoError(t, err)
	write(t, "ci.key", string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: der})))
	write(t, "ci.pub", m.Key.Public)
	sign := func(args ...string) result {
		return run(t, append([]string{"sign", "llm", "--private-key", "ci.key"}, args...)...)
	}
	failure := func(got result) string {
		assert.Equal(t, 2, got.code)
		return got.stderr
	}

	t.Setenv("MODELKEEL_KEY_PASSWORD", "")
	assert.Contains(t, failure(sign()), "encrypted, and no password was given; give it with --password-file or MODELKEEL_KEY_PASSWORD")
	for _, password := range []string{" pé ", " pé \n"} {
		t.Setenv("MODELKEEL_KEY_PASSWORD", password)
		assert.Equal(t, result{stdout: m.Digest + "\n"}, sign())
	}
	assert.Zero(t, run(t, "verify", "llm", "--public-key", "ci.pub").code)

	t.Setenv("MODELKEEL_KEY_PASSWORD", "hunter2")
	message := failure(sign())
	assert.Regexp(t, "the password is wrong.*MODELKEEL_KEY_PASSWORD", message)
	assert.NotContains(t, message, "hunter2")
	for _, text := range []string{" pé ", " pé \n", " pé \r\n\r\n", "\uFEFF pé \r\n", "\xff\xfe \x00p\x00\xe9\x00 \x00\r\x00\n\x00"} {
		write(t, "password", text)
		assert.Equal(t, result{stdout: m.Digest + "\n"}, sign("--password-file", "password"), "%q", text)
	}
	for text, says := range map[string]string{
		"pé": `is wrong.*first line of "password"`, " pé  \n": "ends with a space", "\n pé ": `first line of "password" is empty`,
	} {
		write(t, "password", text)
		assert.Regexp(t, says, failure(sign("--password-file", "password")))
	}
}

func TestSignWarnsOfWhatThePythonToolCannotVerify(t *testing.T) {
	signed(t)
	for flags, says := range map[string]string{
		"--hash sha256":                  `^$`,
		"--shard-size 1G":                `^warning: .*model_signing verify.*Its Python API can`,
		"--hash blake3":                  `^warning: .*model_signing verify.*Its Python API can`,
		"--hash blake2b":                 `^warning: .*model_signing verify.*Nor can its Python API`,
		"--hash blake3 --shard-size 1G":  `^warning: .*model_signing verify.*Nor can its Python API`,
		"--hash blake2b --shard-size 1G": `^warning: .*model_signing verify.*Nor can its Python API`,
	} {
		got := run(t, strings.Fields("sign llm --private-key modelkeel.key "+flags)...)
		assert.Zero(t, got.code, flags)
		assert.Regexp(t, says, got.stderr, flags)
	}
}
