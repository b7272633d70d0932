package fetcher

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mountedSecret(t *testing.T, keys ...string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for _, key := range keys {
		require.NoError(t, os.WriteFile(filepath.Join(dir, key), []byte("given\n"), 0o600))
	}
	return dir
}

func TestASecretsKeysAreVariablesUntilTheyAreRestored(t *testing.T) {
	t.Setenv("AZURE_CLIENT_ID", "the pod's")
	before := os.Environ()
	values := []string{
		"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "AWS_S3_ADDRESSING_STYLE", "S3_ENDPOINT", "awsAccessKeyID", "STORAGE_EMULATOR_HOST", "no_proxy",
		"AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCESS_KEY", "AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_CONNECTION_STRING", "AZURE_CLIENT_ID",
	}
	dir := mountedSecret(t, append(values, ".dockercfg", ".dockerconfigjson", "gcloud-application-credentials.json")...)
	restore, err := setEnvironment(dir)
	require.NoError(t, err)
	for _, name := range values {
		assert.Equal(t, "given", os.Getenv(name), name)
	}
	assert.Equal(t, dir+"/.dockerconfigjson", os.Getenv("MODELKEEL_PULL_SECRET"))
	assert.Equal(t, dir+"/gcloud-application-credentials.json", os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"))
	restore()
	assert.ElementsMatch(t, before, os.Environ())
}

func TestNoKeyOfASecretMakesTheFetcherRunAProgram(t *testing.T) {
	variables, err := readVariables(mountedSecret(t, "PATH", "HOME", "DOCKER_CONFIG", "REGISTRY_AUTH_FILE", "AZURE_TOKEN_CREDENTIALS",
		"GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES", "GOOGLE_API_CERTIFICATE_CONFIG"))
	require.NoError(t, err)
	assert.Empty(t, variables)
	for _, key := range []string{"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"} {
		_, err := readVariables(mountedSecret(t, key))
		assert.ErrorContains(t, err, "may not have the key "+key)
	}

	for outside, want := range map[string]string{"": "prod", "EnvironmentCredential": "EnvironmentCredential"} {
		t.Setenv("AZURE_TOKEN_CREDENTIALS", outside)
		restore, err := setEnvironment("")
		require.NoError(t, err)
		assert.Equal(t, want, os.Getenv("AZURE_TOKEN_CREDENTIALS"))
		restore()
	}
}
