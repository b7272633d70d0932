package fetcher

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
)

// sourceVariable matches the keys of a source's Secret that become variables. A tenant writes that Secret, so no key may make the fetcher
// run a program. Those of Google and Azure are therefore named one by one. Two of KServe's are here only so that a message can say what to rename.
var sourceVariable = regexp.MustCompile(`^(HF_\w+|HUGGING_FACE_HUB_TOKEN|(?i:(https?|no)_proxy)` +
	`|AWS_\w+|S3_ENDPOINT|awsAccessKeyID` +
	`|STORAGE_EMULATOR_HOST|NO_GCE_CHECK` +
	`|AZURE_STORAGE_(ACCOUNT|KEY|ACCESS_KEY|SAS_TOKEN|CONNECTION_STRING|SERVICE_ENDPOINT)` +
	`|AZURE_(TENANT_ID|CLIENT_ID|CLIENT_SECRET|AUTHORITY_HOST|FEDERATED_TOKEN_FILE))$`)

// fileVariables has, for each key that holds a file's content, the variable that gets the file's path.
var fileVariables = map[string]string{
	fetch.PullSecretKey:                   fetch.PullSecretVariable,
	fetch.OlderPullSecretKey:              fetch.PullSecretVariable,
	fetch.GoogleCredentialsVariable:       fetch.GoogleCredentialsVariable,
	"gcloud-application-credentials.json": fetch.GoogleCredentialsVariable, // KServe's name.
}

// profileVariables could point to another key of the Secret, with a credential_process in it.
var profileVariables = []string{"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"}

// azureIdentities chooses among the identities of Azure's library. With "prod", it does not try to run `az`, `azd` and PowerShell.
const azureIdentities = "AZURE_TOKEN_CREDENTIALS"

// setEnvironment gives the process one source's Secret, from the folder where that is mounted, until restore is called.
// Models are fetched one after another, so no source sees another's credentials.
func setEnvironment(secretDir string) (restore func(), err error) {
	var undo []func() error
	restore = func() {
		for _, step := range undo {
			_ = step() // Only a malformed name could fail, and each was set before.
		}
	}
	variables, err := readVariables(secretDir)
	if err != nil {
		return restore, err
	}
	if os.Getenv(azureIdentities) == "" {
		variables[azureIdentities] = "prod"
	}
	for name, value := range variables {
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

// readVariables returns the variables that a mounted Secret gives. secretDir is empty for a source that has none.
func readVariables(secretDir string) (map[string]string, error) {
	variables := map[string]string{}
	if secretDir == "" {
		return variables, nil
	}
	keys, err := os.ReadDir(secretDir)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		name, file := key.Name(), filepath.Join(secretDir, key.Name())
		switch {
		case slices.Contains(profileVariables, name):
			return nil, fmt.Errorf("the source's Secret may not have the key %s, since a profile can name a program to run; give each setting as a key, such as AWS_REGION", name)
		case fileVariables[name] != "":
			variables[fileVariables[name]] = file
		case sourceVariable.MatchString(name):
			data, err := os.ReadFile(file)
			if err != nil {
				return nil, err
			}
			variables[name] = fetch.DecodeText(data)
		}
	}
	return variables, nil
}
