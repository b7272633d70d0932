package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

// azureAccess reaches a container with the first that is set of a connection string, a key and a SAS token, or else with an identity.
type azureAccess struct {
	container string
	client    *container.Client
	// remedy says what to do if the client's credentials are refused.
	remedy string
	// anonymous is set only beside an identity. That may be the node's, which nobody chose, so it must not bar a public container.
	anonymous *container.Client
	isPublic  atomic.Bool
}

// azureAccount keeps a name from changing the host that the credentials go to.
var azureAccount = regexp.MustCompile(`^[a-z0-9]{3,24}$`)

func newAzureAccess(name string, opts Options) (*azureAccess, error) {
	transport, err := opts.newUnguardedTransport()
	if err != nil {
		return nil, err
	}
	a := &azureAccess{container: name}
	settings := &container.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport: withoutRedirects(opts.guard(transport)), Retry: policy.RetryOptions{MaxRetries: -1},
		InsecureAllowCredentialWithHTTP: true, // The guard decides that, and names the setting.
	}}
	if connection := os.Getenv("AZURE_STORAGE_CONNECTION_STRING"); connection != "" {
		return a, a.useConnectionString(connection, settings)
	}

	account, endpoint := os.Getenv("AZURE_STORAGE_ACCOUNT"), os.Getenv("AZURE_STORAGE_SERVICE_ENDPOINT")
	if !azureAccount.MatchString(account) {
		return nil, errors.New("AZURE_STORAGE_ACCOUNT must be the storage account's name, of 3 to 24 lower-case letters and digits; or give AZURE_STORAGE_CONNECTION_STRING")
	}
	if err := checkEndpoint("AZURE_STORAGE_SERVICE_ENDPOINT", endpoint); err != nil {
		return nil, err
	}
	address := strings.TrimSuffix(cmp.Or(endpoint, "https://"+account+".blob.core.windows.net"), "/") + "/" + name
	// The second name of the key is KServe's.
	switch key, token := cmp.Or(os.Getenv("AZURE_STORAGE_KEY"), os.Getenv("AZURE_STORAGE_ACCESS_KEY")), os.Getenv("AZURE_STORAGE_SAS_TOKEN"); {
	case key != "":
		shared, keyErr := container.NewSharedKeyCredential(account, key)
		if keyErr != nil {
			return nil, errors.New("AZURE_STORAGE_KEY is not an account's key, which is in base64")
		}
		a.remedy = "check AZURE_STORAGE_ACCOUNT and AZURE_STORAGE_KEY"
		a.client, err = container.NewClientWithSharedKeyCredential(address, shared, settings)
	case token != "":
		if !sasToken.MatchString(token) {
			return nil, errors.New("AZURE_STORAGE_SAS_TOKEN is not a SAS token; give only the part of the URL after its question mark")
		}
		a.remedy = "check that AZURE_STORAGE_SAS_TOKEN has not expired, and may read and list the container"
		a.client, err = container.NewClientWithNoCredential(address+"?"+strings.TrimPrefix(token, "?"), settings)
	default:
		err = a.useIdentity(address, settings, transport)
	}
	return a, err
}

// sasToken has no character that would end a URL in a message, and so leave the rest of the token to be printed.
var sasToken = regexp.MustCompile(`^\??[a-z]+=[^\s"#?]*$`)

func (a *azureAccess) useConnectionString(connection string, settings *container.ClientOptions) (err error) {
	a.remedy = "check the key in AZURE_STORAGE_CONNECTION_STRING, or that its SAS token has not expired, and may read and list the container"
	a.client, err = container.NewClientFromConnectionString(connection, a.container, settings)
	if err != nil || strings.ContainsAny(a.client.URL(), "\" \t\r\n") {
		return errors.New("AZURE_STORAGE_CONNECTION_STRING is malformed; it needs AccountName and AccountKey, or BlobEndpoint and SharedAccessSignature, on one line")
	}
	return checkEndpoint("the BlobEndpoint of AZURE_STORAGE_CONNECTION_STRING", a.client.URL())
}

func (a *azureAccess) useIdentity(address string, settings *container.ClientOptions, unguarded http.RoundTripper) error {
	if err := checkEndpoint("AZURE_AUTHORITY_HOST", os.Getenv("AZURE_AUTHORITY_HOST")); err != nil {
		return err
	}
	// The library itself refuses an authority that is plain http.
	identity, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
		ClientOptions: azcore.ClientOptions{Transport: withoutRedirects(unguarded), Retry: settings.Retry},
	})
	if err != nil {
		return fmt.Errorf("reading the Azure settings: %w", err)
	}
	a.remedy = "give the identity the role Storage Blob Data Reader"
	if a.client, err = container.NewClient(address, explainedCredential{identity}, settings); err != nil {
		return err
	}
	a.anonymous, err = container.NewClientWithNoCredential(address, settings)
	return err
}

// do makes a request, and makes it again without credentials if there is no identity that may.
func (a *azureAccess) do(request func(*container.Client) error) error {
	if a.isPublic.Load() {
		return request(a.anonymous)
	}
	err := request(a.client)
	if mayBePublic := isAzureRefusal(err) || errors.As(err, new(azureTokenError)); a.anonymous == nil || !mayBePublic {
		return err
	}
	anonymousErr := request(a.anonymous)
	if isAzureRefusal(anonymousErr) {
		return err
	}
	if anonymousErr == nil {
		a.isPublic.Store(true)
	}
	return anonymousErr
}

// azureTokenError is a failure to get a token, which has been explained.
type azureTokenError struct{ error }

// explainedCredential replaces the library's errors, which quote the token service's answer and the output of programs.
type explainedCredential struct{ azcore.TokenCredential }

// entraCode is the number by which Microsoft documents a refusal.
var entraCode = regexp.MustCompile(`AADSTS[0-9]{1,9}`)

func (c explainedCredential) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := c.TokenCredential.GetToken(ctx, options)
	if err == nil {
		return token, nil
	}
	switch failed, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); {
	case !ok:
		err = errors.New("the container is not public, and no credentials were found; give AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, use a workload identity, or run `az login`")
	case failed.RawResponse == nil && strings.Contains(err.Error(), "x509: "): // The library has flattened the cause to text.
		err = errors.New("the certificate of Azure's token service is not trusted; if a private CA has issued it, add that CA with source.caBundle, or with --ca-bundle")
	case failed.RawResponse == nil:
		err = transientError{error: errors.New("no Azure token could be had; check AZURE_TENANT_ID and AZURE_FEDERATED_TOKEN_FILE, and that the token service can be reached")}
	case failed.RawResponse.StatusCode >= http.StatusInternalServerError, failed.RawResponse.StatusCode == http.StatusTooManyRequests:
		err = fmt.Errorf("asking for an Azure token: %w", statusError(failed.RawResponse.StatusCode, failed.RawResponse.Header))
	default:
		err = fmt.Errorf("the request for an Azure token was refused (%s); check AZURE_TENANT_ID, AZURE_CLIENT_ID, and the identity's secret or federated credential",
			cmp.Or(entraCode.FindString(err.Error()), http.StatusText(failed.RawResponse.StatusCode)))
	}
	return token, azureTokenError{err}
}
