package autoscaler

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/decide"
)

var llm = fleet{ObjectMeta: metav1.ObjectMeta{Name: "llm", Namespace: "team"}, replicas: 4, readyPods: 4, load: &decide.Load{Sum: 20.5, CapacityPerReplica: 10}}

const six = `{"response": {"uid": "UID", "scale": true, "replicas": 6}}`

// replying puts the request's uid in the place of UID.
func replying(t *testing.T, status int, reply string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var sent review
		if !assert.NoError(t, json.Unmarshal(body, &sent)) {
			return
		}
		assert.Equal(t, "POST /scale application/json", r.Method+" "+r.URL.Path+" "+r.Header.Get("Content-Type"))
		assert.JSONEq(t, `{"response": null, "request": {"uid": "`+string(sent.Request.UID)+`", "name": "llm", "namespace": "team", "labels": {}, "annotations": {},
  "status": {"replicas": 4, "readyReplicas": 1, "reservedReplicas": 0, "allocatedReplicas": 3, "counters": {"load": {"count": 21, "capacity": 40}}}}}`, string(body))
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, strings.ReplaceAll(reply, "UID", string(sent.Request.UID)))
	}
}

func TestOnlyAGoodReplyIsBelievedAndNoneIsQuoted(t *testing.T) {
	call := func(status int, reply string) (*int32, error) {
		mock := httptest.NewServer(replying(t, status, reply))
		defer mock.Close()
		var c caller
		require.NoError(t, c.allowedURLs.Add(mock.URL))
		return c.callWebhook(t.Context(), &v1alpha1.WebhookPolicy{URL: mock.URL + "/scale", Timeout: patient}, llm)
	}
	for reply, want := range map[string]*int32{
		six: new(int32(6)), strings.Replace(six, "6", "0", 1): new(int32(0)), strings.Replace(six, "6", "4294967297", 1): new(int32(math.MaxInt32)),
		`{"request": {"uid": "UID"}, "response": {"uid": "UID", "scale": false, "replicas": 0}}`: nil,
	} {
		got, err := call(http.StatusOK, reply)
		assert.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, test := range []struct {
		status      int
		reply, says string
	}{
		{200, "secret", "not a FleetAutoscaleReview"}, {200, `{"response": null}`, `no field "response"`},
		{200, strings.Replace(six, "UID", "secret", 1), "uid"}, {200, `{"response": {"uid": "UID", "scale": true}}`, `no field "replicas"`},
		{200, strings.Replace(six, "6", "-1", 1), "negative"}, {200, six + strings.Repeat(" ", maxReplyBytes), "over 1 MiB"},
		{201, six, "status 201"}, {307, six, `redirects to "/elsewhere"`},
	} {
		_, err := call(test.status, test.reply)
		require.ErrorContains(t, err, test.says)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestAURLIsAllowedByItsPartsAndNotByItsText(t *testing.T) {
	var allowed AllowedURLs
	require.NoError(t, allowed.Add("https://a.example/team/"))
	require.NoError(t, allowed.Add("http://*.b.example:8000"))
	for text, want := range map[string]bool{
		"https://a.example/team": true, "https://A.example:443/team/x?y=z": true, "http://x.b.example:8000": true,
		"http://a.example/team": false, "https://a.example:444/team": false, "https://a.example.org/team": false, "https://a.example/teams": false,
		"https://a.example/team/../x": false, "https://a.example/team/%2e%2e/x": false, "https://a.example/team/%252e%252e/x": false,
		"https://a.example@c.example/team": false, "http://xb.example:8000": false, "http://x.b.example": false,
	} {
		address, err := url.Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, allowed.allows(address), text)
	}
}

func selfSigned(t *testing.T, name string) (tls.Certificate, string) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestAServiceIsCalledOnlyWithASelectorAndUnderItsOwnCA(t *testing.T) {
	certificate, ca := selfSigned(t, "scaler.team.svc")
	_, otherCA := selfSigned(t, "scaler.team.svc")
	mock := httptest.NewUnstartedServer(replying(t, http.StatusOK, six))
	mock.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	mock.StartTLS()
	defer mock.Close()
	call := func(name, bundle string, change func(*corev1.ServiceSpec)) error {
		cluster := &fakeCluster{service: corev1.Service{Spec: corev1.ServiceSpec{
			ClusterIP: "127.0.0.1", Selector: map[string]string{"a": "b"}, Ports: []corev1.ServicePort{{Port: portOf(mock), Protocol: corev1.ProtocolTCP}},
		}}}
		change(&cluster.service.Spec)
		hook := &v1alpha1.WebhookPolicy{Service: &v1alpha1.WebhookService{Name: name, Port: portOf(mock), Path: "/scale"}, CABundle: bundle, Timeout: patient}
		_, err := (&caller{uncached: cluster}).callWebhook(t.Context(), hook, llm)
		return err
	}
	asItIs := func(*corev1.ServiceSpec) {}
	assert.NoError(t, call("scaler", ca, asItIs))
	assert.NoError(t, call("scaler", base64.StdEncoding.EncodeToString([]byte(ca)), asItIs))
	assert.ErrorContains(t, call("scaler", otherCA, asItIs), "not trusted")
	assert.ErrorContains(t, call("other", ca, asItIs), "for another name")
	assert.ErrorContains(t, call("scaler", ca, func(s *corev1.ServiceSpec) { s.Selector = nil }), "no selector")
	assert.ErrorContains(t, call("scaler", ca, func(s *corev1.ServiceSpec) { s.Ports = nil }), "no TCP port")
	assert.ErrorContains(t, call("scaler", ca, func(s *corev1.ServiceSpec) { s.ClusterIP = "" }), "no cluster IP")
}
