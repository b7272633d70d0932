package fetch

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

var cloudVariable = regexp.MustCompile(`^(AWS|S3|AZURE|GOOGLE|STORAGE|DOCKER|REGISTRY|XDG)_`)

// openAt opens a source whose hosts are the handlers. Of the clouds' settings, it has only the variables, each like NAME=value.
func openAt(t *testing.T, address string, hosts map[string]http.Handler, variables ...string) (Source, error) {
	t.Helper()
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if cloudVariable.MatchString(name) {
			t.Setenv(name, "")
			require.NoError(t, os.Unsetenv(name))
		}
	}
	t.Setenv("HOME", t.TempDir())
	for name, value := range source.NoMetadata {
		t.Setenv(name, value)
	}
	ca := source.ProxyHosts(t, hosts)
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	from, err := uri.Parse(address, false)
	require.NoError(t, err)
	return Open(t.Context(), from, Options{CABundle: ca})
}

func TestAListHasEveryPageWithItsTagsAndFolders(t *testing.T) {
	for address, store := range map[string]struct{ host, token, first, second, tag string }{
		"s3://models/llm": {
			"models.s3.us-east-1.amazonaws.com", "continuation-token",
			`<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>2</NextContinuationToken>
				<Contents><Key>llm/</Key></Contents><Contents><Key>llm/a/</Key><ETag>"7"</ETag></Contents></ListBucketResult>`,
			`<ListBucketResult><Contents><Key>llm/a/b</Key><Size>3</Size><ETag>"7"</ETag></Contents></ListBucketResult>`, `"7"`,
		},
		"gs://models/llm": {
			"storage.googleapis.com", "pageToken",
			`{"nextPageToken": "2", "items": [{"name": "llm/"}, null, {"name": "llm/a/", "generation": "7"}]}`,
			`{"items": [{"name": "llm/a/b", "size": "3", "generation": "7"}]}`, "7",
		},
		"az://models/llm": {
			"team.blob.core.windows.net", "marker",
			`<EnumerationResults><NextMarker>2</NextMarker><Blobs><Blob><Name>llm/</Name></Blob>
				<Blob><Name>llm/a</Name><Properties><Etag>7</Etag></Properties><Metadata><hdi_isfolder>true</hdi_isfolder></Metadata></Blob></Blobs></EnumerationResults>`,
			`<EnumerationResults><Blobs><Blob><Name>llm/a/b</Name><Properties><Etag>7</Etag><Content-Length>3</Content-Length></Properties></Blob></Blobs></EnumerationResults>`, `"7"`,
		},
	} {
		t.Run(address, func(t *testing.T) {
			s, err := openAt(t, address, map[string]http.Handler{store.host: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				assert.Empty(t, r.Header.Get("Authorization"))
				fmt.Fprint(w, map[string]string{"": store.first, "2": store.second}[r.FormValue(store.token)])
			})}, "AZURE_STORAGE_ACCOUNT=team")
			require.NoError(t, err)
			files, err := List(t.Context(), s)
			require.NoError(t, err)
			assert.Equal(t, []File{{Name: "a/", Tag: store.tag}, {Name: "a/b", Size: 3, Tag: store.tag}}, files)
		})
	}
}

// refusal repeats a credential, as a store's message may.
func refusal(status int, code, message string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Ms-Error-Code", code)
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s %s</Message></Error>", code, message, source.Password)
	})
}

func TestARefusalNamesTheSettingThatHelps(t *testing.T) {
	const amazon, google, azure = "models.s3.us-east-1.amazonaws.com", "storage.googleapis.com", "team.blob.core.windows.net"
	keys := []string{"AWS_ACCESS_KEY_ID=a", "AWS_SECRET_ACCESS_KEY=b", "AZURE_STORAGE_ACCOUNT=team", "AZURE_STORAGE_KEY=a2V5"}
	for want, c := range map[string]struct {
		scheme, host, variable string
		answer                 http.Handler
	}{
		`^[^.]*model.sig[^.]*bucket.host \(\w+\); set AWS_S3_ADDRESSING_STYLE=virtual`: {"s3", "store.test", "AWS_ENDPOINT_URL=https://store.test", refusal(403, "SecondLevelDomainForbidden", "")},
		"s3:GetObject.*AWS_S3_ADDRESSING_STYLE=virtual":                                {"s3", "store.test", "AWS_ENDPOINT_URL_S3=https://store.test", refusal(403, "AccessDenied", "")},
		"went to AWS.*AWS_ENDPOINT_URL.*KServe's annotation":                           {"s3", amazon, "AWS_S3_ADDRESSING_STYLE=auto", refusal(403, "InvalidAccessKeyId", "")},
		"makes the requester pay":                                                      {"gs", google, "NO_GCE_CHECK=true", refusal(400, "", "Bucket is a requester pays bucket")},
		"its firewall":                                                                 {"az", azure, "NO_GCE_CHECK=true", refusal(403, "AuthorizationFailure", "")},
		"allows neither its keys":                                                      {"az", azure, "NO_GCE_CHECK=true", refusal(403, "KeyBasedAuthenticationNotPermitted", "")},
		"move it to an online tier":                                                    {"az", azure, "NO_GCE_CHECK=true", refusal(409, "BlobArchived", "")},
	} {
		t.Run(want, func(t *testing.T) {
			s, err := openAt(t, c.scheme+"://models/llm", map[string]http.Handler{c.host: c.answer}, append(keys, c.variable)...)
			require.NoError(t, err)
			_, err = signatureFile(t.Context(), s, "model.sig")
			require.Error(t, err)
			assert.Regexp(t, want, err.Error())
			assert.NotContains(t, err.Error(), source.Password)
		})
	}
}

func TestVirtualAddressingPutsTheBucketInTheHost(t *testing.T) {
	s, err := openAt(t, "s3://models/llm", map[string]http.Handler{"models.store.test": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/llm/model.sig", r.URL.Path)
		fmt.Fprint(w, "signed")
	})}, "AWS_ENDPOINT_URL=https://store.test", "AWS_S3_ADDRESSING_STYLE=virtual")
	require.NoError(t, err)
	signature, err := signatureFile(t.Context(), s, "model.sig")
	require.NoError(t, err)
	assert.Equal(t, "signed", string(signature))
}

func TestAWrongSettingIsNamedBeforeAnyRequestAndNeverQuoted(t *testing.T) {
	check := func(scheme, variable, want string) {
		t.Run(variable, func(t *testing.T) {
			_, err := openAt(t, scheme+"://models/llm", nil, "AZURE_STORAGE_ACCOUNT=team", variable)
			require.ErrorContains(t, err, want)
			assert.NotContains(t, err.Error(), "hunter")
		})
	}
	for name, scheme := range map[string]string{
		"AWS_ENDPOINT_URL": "s3", "AWS_ENDPOINT_URL_S3": "s3", "AWS_ENDPOINT_URL_STS": "s3", "AWS_CONTAINER_CREDENTIALS_FULL_URI": "s3",
		"STORAGE_EMULATOR_HOST": "gs", "AZURE_STORAGE_SERVICE_ENDPOINT": "az", "AZURE_AUTHORITY_HOST": "az",
	} {
		for _, value := range []string{"user:hunter@store.test", "https://user:hunter/2@store.test", "ftp://hunter"} {
			check(scheme, name+"="+value, name)
		}
	}
	for _, value := range []string{"user:hunter/2@proxy.test", "http://hunter:2/2@proxy.test", "http://user:hunter 2@proxy.test", "http://hunter:2#@proxy.test"} {
		check("https", "HTTPS_PROXY="+value, "HTTPS_PROXY is not a URL")
		check("gs", "http_proxy="+value, "http_proxy is not a URL")
	}
	check("s3", "AWS_S3_ADDRESSING_STYLE=hunter", "must be virtual, path or auto")
	check("s3", "S3_ENDPOINT=user:hunter@store.test", "in AWS_ENDPOINT_URL")
	check("s3", "awsAccessKeyID=hunter", "name them AWS_ACCESS_KEY_ID")
	check("az", "AZURE_STORAGE_ACCOUNT=hunter.test/", "AZURE_STORAGE_ACCOUNT must be")
	check("az", "AZURE_STORAGE_KEY=hunter!", "not an account's key")
	check("az", "AZURE_STORAGE_SAS_TOKEN=https://team.test/models?sig=hunter", "only the part of the URL after")
	check("az", "AZURE_STORAGE_CONNECTION_STRING=hunter", "is malformed")
	check("az", "AZURE_STORAGE_CONNECTION_STRING=BlobEndpoint=store.test;SharedAccessSignature=sig=hunter", "BlobEndpoint")

	profile := t.TempDir() + "/config"
	require.NoError(t, os.WriteFile(profile, []byte("[default]\nendpoint_url = user:hunter@store.test\n"), 0o600))
	check("s3", "AWS_CONFIG_FILE="+profile, "the profile's endpoint_url")
}

// The transport is only asked for its choice, and dials nothing.
func TestALinkLocalAddressIsNotReachedThroughTheProxy(t *testing.T) {
	source.ProxyHosts(t, nil)
	transport, err := Options{}.newUnguardedTransport()
	require.NoError(t, err)
	for address, proxied := range map[string]bool{"http://169.254.0.1/": false, "http://192.0.2.1/": true} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
		require.NoError(t, err)
		proxy, err := transport.Proxy(request)
		require.NoError(t, err)
		assert.Equal(t, proxied, proxy != nil, address)
	}
}
