package source

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// NoMetadata has the variables that keep each cloud's SDK from asking a metadata address for an identity.
var NoMetadata = map[string]string{"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential"}

// selfSigned returns a certificate for loopback and for the hosts, and its key, both in PEM.
func selfSigned(tb testing.TB, ip string, hosts ...string) (certificate, key []byte) {
	tb.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(tb, err)
	template := &x509.Certificate{DNSNames: hosts, IPAddresses: []net.IP{net.ParseIP(ip)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = "tests"
	certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	require.NoError(tb, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	require.NoError(tb, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

// ProxyHosts sets the proxy variables to a proxy on loopback that itself answers for the hosts, until the test ends. It returns the hosts' CA.
// The proxy passes nothing on, so no request leaves the machine. A request for any other host fails the test.
func ProxyHosts(tb testing.TB, hosts map[string]http.Handler) (ca []byte) {
	tb.Helper()
	byHost := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { hosts[r.Host].ServeHTTP(w, r) })
	ca, key := selfSigned(tb, "127.0.0.1", slices.Collect(maps.Keys(hosts))...)
	pair, err := tls.X509KeyPair(ca, key)
	require.NoError(tb, err)
	secure := httptest.NewUnstartedServer(byHost)
	secure.TLS, secure.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
	secure.StartTLS()
	tb.Cleanup(secure.Close)

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !assert.Contains(tb, slices.Collect(maps.Keys(hosts)), r.URL.Hostname(), "a request for another host"):
			w.WriteHeader(http.StatusForbidden)
		case r.Method == http.MethodConnect:
			tunnel(w, r, secure.Listener.Addr().String())
		default:
			byHost(w, r)
		}
	}))
	tb.Cleanup(proxy.Close)
	for name, value := range map[string]string{"HTTPS_PROXY": proxy.URL, "HTTP_PROXY": proxy.URL, "NO_PROXY": "", "no_proxy": ""} {
		tb.Setenv(name, value)
	}
	return ca
}

// tunnel ends when either side hangs up, and the client sees any failure as that.
func tunnel(w http.ResponseWriter, r *http.Request, address string) {
	server, err := new(net.Dialer).DialContext(r.Context(), "tcp", address)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// trusting returns a transport that uses no proxy, and trusts only a CA.
func trusting(ca []byte) *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableCompression: true}
}

// Forward passes requests on to a server of the test. It keeps their Host, which a signature may cover. ca is nil for plain http.
func Forward(tb testing.TB, address string, ca []byte) http.Handler {
	tb.Helper()
	target, err := url.Parse(address)
	require.NoError(tb, err)
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host },
		Transport: trusting(ca), ErrorLog: log.New(io.Discard, "", 0),
	}
}
