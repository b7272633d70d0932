package source

import (
	"encoding/base64"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/stretchr/testify/require"
)

// AzureKey is the key of the storage account, whose name is [User].
var AzureKey = base64.StdEncoding.EncodeToString([]byte(Password))

// Azure is Azurite with one private container. It speaks https, without which it takes no token. Of a token, it checks only the claims.
type Azure struct {
	// URL lacks the account, which follows as the path unless the host begins with it.
	URL    string
	CA     []byte
	tb     testing.TB
	client *container.Client
}

// NewAzure starts the server on an IP address, until the test ends.
func NewAzure(tb testing.TB, ip string) *Azure {
	tb.Helper()
	dir, port := tb.TempDir(), FreePorts(tb, ip, 1)[0]
	certificate, key := selfSigned(tb, ip)
	require.NoError(tb, os.WriteFile(dir+"/cert.pem", certificate, 0o600))
	require.NoError(tb, os.WriteFile(dir+"/key.pem", key, 0o600))
	StartWith(tb, []string{"AZURITE_ACCOUNTS=" + User + ":" + AzureKey}, dir, Program(tb, "azurite", "node"), Program(tb, "azurite", "azurite-blob"),
		"--blobHost", ip, "--blobPort", port, "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--oauth", "basic", "--cert", "cert.pem", "--key", "key.pem")
	AwaitListener(tb, net.JoinHostPort(ip, port))

	store := &Azure{URL: "https://" + net.JoinHostPort(ip, port), CA: certificate, tb: tb}
	shared, err := container.NewSharedKeyCredential(User, AzureKey)
	require.NoError(tb, err)
	store.client, err = container.NewClientWithSharedKeyCredential(store.URL+"/"+User+"/"+Bucket, shared,
		&container.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: trusting(certificate)}}})
	require.NoError(tb, err)
	_, err = store.client.Create(tb.Context(), nil)
	require.NoError(tb, err)
	return store
}

// Upload copies a folder to a prefix, and returns its URI.
func (a *Azure) Upload(prefix, dir string) (uri string) {
	a.tb.Helper()
	for _, name := range filesOf(a.tb, dir) {
		f, err := os.Open(filepath.Join(dir, name))
		require.NoError(a.tb, err)
		_, err = a.client.NewBlockBlobClient(prefix+"/"+name).UploadFile(a.tb.Context(), f, nil)
		require.NoError(a.tb, err)
		require.NoError(a.tb, f.Close())
	}
	return "az://" + Bucket + "/" + prefix
}

// SASToken returns a token that may read and list the container until a time.
func (a *Azure) SASToken(expiry time.Time) string {
	a.tb.Helper()
	address, err := a.client.GetSASURL(sas.ContainerPermissions{Read: true, List: true}, expiry, nil)
	require.NoError(a.tb, err)
	_, token, _ := strings.Cut(address, "?")
	return token
}

// MakePublic lets anyone read and list the container.
func (a *Azure) MakePublic() {
	a.tb.Helper()
	_, err := a.client.SetAccessPolicy(a.tb.Context(), &container.SetAccessPolicyOptions{Access: new(container.PublicAccessTypeContainer)})
	require.NoError(a.tb, err)
}
