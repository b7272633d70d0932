package router

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/router/internal/catalog"
	"github.com/modelkeel/modelkeel/pkg/router/internal/request"
)

const (
	chat    = "/v1/chat/completions"
	key     = "sk-the-key"
	forLLM  = `{"model": "org/llm"}`
	patient = 20 * time.Second
)

// rig is a router in front of one server, which has the name org/llm. The name "broken" has a server without pods.
type rig struct {
	*testing.T
	*handler
	address string
	reached atomic.Int32
}

func modelServer(name, address string, age int64, names ...string) *v1alpha1.ModelServer {
	server := &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, CreationTimestamp: metav1.Unix(1000-age, 0)}}
	server.Spec.ServedModels, server.Status.URL = names, address
	return server
}

func newRig(t *testing.T, anonymous bool, serve http.HandlerFunc) *rig {
	t.Helper()
	opts := options{grants: catalog.Grants{"team": {"org/*", "broken", "astray"}}, keysDir: t.TempDir(), anonymous: anonymous, memory: 512 << 20}
	r := &rig{T: t, handler: newHandler(opts, slog.New(slog.DiscardHandler))}
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.reached.Add(1)
		serve(w, request)
	}))
	t.Cleanup(backend.Close)
	r.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != "llm.team.svc:80" {
			assert.Equal(t, "broken.team.svc:80", address)
			return nil, &net.OpError{Op: "dial", Err: os.ErrNotExist}
		}
		return new(net.Dialer).DialContext(ctx, network, backend.Listener.Addr().String())
	}
	r.fresh.DialContext = r.transport.DialContext
	broken := modelServer("broken", "http://broken.team.svc:80", 0, "broken", "org/llm", "other/llm")
	broken.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionAvailable, Status: metav1.ConditionFalse, Reason: "CrashLoop", Message: "a tenant's log"}}
	r.publish(catalog.New([]*catalog.Server{
		catalog.ServerOf(broken), catalog.ServerOf(modelServer("llm", "http://llm.team.svc:80", 1, "org/llm")),
		catalog.ServerOf(modelServer("astray", "http://llm.other.svc:80", 0, "astray")),
	}, opts.grants))
	r.setKey("search", "\uFEFF"+key+"\r\n")
	r.setKey("nobody", "\n")
	front := httptest.NewServer(r.handler)
	t.Cleanup(front.Close)
	r.address = front.Listener.Addr().String()
	return r
}

func (r *rig) setKey(caller, text string) {
	require.NoError(r, os.WriteFile(r.keysDir+"/"+caller, []byte(text), 0o600))
	r.loadKeys()
}

// begin sends a header as it is written, which Go's client would tidy.
func (r *rig) begin(line string, headers ...string) net.Conn {
	conn, err := new(net.Dialer).DialContext(r.Context(), "tcp", r.address)
	require.NoError(r, err)
	r.Cleanup(func() { _ = conn.Close() })
	require.NoError(r, conn.SetDeadline(time.Now().Add(patient)))
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: router\r\n%s\r\n\r\n", line, strings.Join(headers, "\r\n"))
	return conn
}

func (r *rig) answerOn(conn net.Conn) (status int, body string) {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(r, err)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func (r *rig) ask(line, body string, headers ...string) (status int, reply string) {
	conn := r.begin(line, append(headers, fmt.Sprint("Content-Length: ", len(body)), "Authorization: Bearer "+key)...)
	_, _ = io.WriteString(conn, body)
	return r.answerOn(conn)
}

func (r *rig) page() string {
	recorder := httptest.NewRecorder()
	r.probes().ServeHTTP(recorder, httptest.NewRequestWithContext(r.Context(), http.MethodGet, "/metrics", nil))
	return recorder.Body.String()
}

func (r *rig) awaitMetrics(lines ...string) {
	r.Helper()
	require.EventuallyWithT(r, func(c *assert.CollectT) {
		for _, line := range lines {
			assert.Contains(c, r.page(), "modelkeel_router_"+line+"\n")
		}
	}, patient, 10*time.Millisecond)
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func form(fields ...string) (body, contentType string) {
	var text bytes.Buffer
	writer := multipart.NewWriter(&text)
	for i := 0; i < len(fields); i += 2 {
		_ = writer.WriteField(fields[i], fields[i+1])
	}
	_ = writer.Close()
	return text.String(), "Content-Type: " + writer.FormDataContentType()
}

func TestARequestArrivesUnchangedButWithoutItsKey(t *testing.T) {
	for _, anonymous := range []bool{false, true} {
		r := newRig(t, anonymous, func(w http.ResponseWriter, request *http.Request) {
			assert.Equal(t, anonymous, strings.Contains(fmt.Sprint(request.Header), key))
			assert.Equal(t, "beta=true", request.URL.RawQuery)
			assert.Empty(t, request.Header.Get("Upgrade"))
			assert.NotContains(t, request.Header, "Idempotency-Key")
			echo(w, request)
		})
		upload, contentType := form("file", strings.Repeat("x", 3<<20), "model", "org/llm")
		for body, header := range map[string]string{`{"messages": [{"model": 1}], "mod\u0065l": "org\/llm"}`: "X-Api-Key: " + key, upload: contentType} {
			status, reply := r.ask("POST /v1/audio/transcriptions?beta=true", body, header, "Connection: Upgrade", "Upgrade: h2c")
			assert.Equal(t, http.StatusOK, status)
			assert.Equal(t, sha256.Sum256([]byte(body)), sha256.Sum256([]byte(reply)), "the body has changed")
		}
		conn := r.begin("POST "+chat+"?beta=true", "Authorization: bearer "+key, "Transfer-Encoding: chunked")
		long := forLLM + strings.Repeat(" ", 5000)
		fmt.Fprintf(conn, "%x\r\n%s\r\n0\r\n\r\n", len(long), long)
		_, reply := r.answerOn(conn)
		assert.Equal(t, long, reply)
	}
}

func TestWhatIsRefusedHasOpenAIsFormAndReachesNoServer(t *testing.T) {
	r := newRig(t, false, echo)
	twice, twiceType := form("model", "org/llm", "Model", "b")
	for _, c := range []struct{ line, body, header, want string }{
		{"POST " + chat, forLLM, "Authorization: Bearer wrong", "401 invalid_api_key"},
		{"GET /v1/models", "", "Authorization: Bearer ", "401 invalid_api_key"},
		{"POST " + chat, `{"model": "typed-by-a-caller"}`, "", "404 model_not_found"},
		{"POST " + chat, `{"model": "other/llm"}`, "", "404 model_not_found"},
		{"GET /v1/models/typed-by-a-caller", "", "", "404 model_not_found"},
		{"POST " + chat, `{"model": "broken"}`, "", "503 CrashLoop"},
		{"POST " + chat, `{"model": "astray"}`, "", "503 Unavailable"},
		{"POST " + chat, `{"model": "org/llm", "mod\u0065l": "b"}`, "", "400 invalid_body"},
		{"POST " + chat, `{"model": "org/llm", "MODEL": "b"}`, "", "400 invalid_body"},
		{"POST " + chat, forLLM + `{"model": "b"}`, "", "400 invalid_body"},
		{"POST " + chat, `{"model": ["org/llm"]}`, "", "400 invalid_body"},
		{"POST " + chat, strings.Repeat("[", 1<<20), "", "400 invalid_body"},
		{"POST " + chat + "?model=b", forLLM, "", "400 invalid_body"},
		{"POST " + chat, twice, twiceType, "400 invalid_body"},
		{"POST " + chat, forLLM, "Content-Encoding: gzip", "415 invalid_body"},
		{"POST /v1/../admin", forLLM, "", "404 unknown_url"},
		{"POST " + chat + "/../../load_lora_adapter", forLLM, "", "404 unknown_url"},
		{"POST /v1/chat%2Fcompletions", forLLM, "", "404 unknown_url"},
		{"DELETE " + chat, forLLM, "", "404 unknown_url"},
	} {
		status, reply := r.ask(c.line, c.body, cmp.Or(c.header, "X-None: 1"))
		assert.Equal(t, c.want, fmt.Sprint(status, " ", gjson.Get(reply, "error.code")), "%s %.50s", c.line, c.body)
		assert.NotEmpty(t, gjson.Get(reply, "error.message").Str)
		assert.NotRegexp(t, "tenant's log|svc", reply)
	}
	assert.Zero(t, r.reached.Load())
	assert.NotContains(t, r.page(), "typed-by-a-caller")
}

func TestTheOlderServerKeepsANameAndAMetricTellsOfTheRest(t *testing.T) {
	r := newRig(t, false, echo)
	_, list := r.ask("GET /v1/models", "")
	assert.Equal(t, `["astray","broken","org/llm"]`, gjson.Get(list, "data.#.id").Raw)
	_, one := r.ask("GET /v1/models/org%2Fllm", "")
	assert.JSONEq(t, `{"id": "org/llm", "object": "model", "created": 999, "owned_by": "team"}`, one)
	assert.Zero(t, r.reached.Load())
	r.awaitMetrics(`ignored_names{namespace="team",reason="NotGranted",server="broken"} 1`, `ignored_names{namespace="team",reason="Taken",server="broken"} 1`)

	r.setKey("search", "another")
	status, _ := r.ask("GET /v1/models", "")
	assert.Equal(t, http.StatusUnauthorized, status)
}

func TestLargeBodiesAreRefusedAtOnceAndLeaveRoomForChats(t *testing.T) {
	r := newRig(t, true, echo)
	announce := func(size int) net.Conn {
		return r.begin("POST "+chat, fmt.Sprint("Content-Length: ", size), "Expect: 100-continue")
	}
	status, _ := r.answerOn(announce(request.MaxBodyBytes + 1))
	assert.Equal(t, http.StatusRequestEntityTooLarge, status)

	var uploads []net.Conn
	for _, want := range []int{http.StatusContinue, http.StatusContinue, http.StatusServiceUnavailable} {
		uploads = append(uploads, announce(request.MaxBodyBytes))
		status, _ = r.answerOn(uploads[len(uploads)-1])
		assert.Equal(t, want, status)
	}
	status, _ = r.ask("POST "+chat, forLLM)
	assert.Equal(t, http.StatusOK, status)
	require.NoError(t, uploads[0].Close())
	require.Eventually(t, func() bool {
		status, _ := r.answerOn(announce(request.MaxBodyBytes))
		return status == http.StatusContinue
	}, patient, 10*time.Millisecond)

	_, err := request.NewBudget(1<<30).Read(io.LimitReader(zeros{}, request.MaxBodyBytes+1), -1)
	assert.ErrorIs(t, err, request.ErrTooLarge, "a body of no stated length")
}

type zeros struct{}

func (zeros) Read(into []byte) (int, error) { return len(into), nil }

func TestAStreamHoldsNoRoomAndItsUsageIsCounted(t *testing.T) {
	proceed := make(chan struct{})
	r := newRig(t, false, func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, `data: {"choices": [{"finish_reason": null}]}`+"\n\n")
		w.(http.Flusher).Flush()
		<-proceed
		if request.URL.Path == chat {
			fmt.Fprint(w, `data: {"usage": {"prompt_tokens": 7, "completion_tokens": 2}}`+"\n\ndata: [DONE]\n\n")
		}
	})
	r.budget = request.NewBudget(8 << 20)
	body := forLLM + strings.Repeat(" ", 2<<20)
	for _, path := range []string{chat, chat, chat, chat, chat, "/v1/completions"} {
		conn := r.begin("POST "+path, "X-Api-Key: "+key, fmt.Sprint("Content-Length: ", len(body)))
		_, _ = io.WriteString(conn, body)
		line, err := bufio.NewReader(conn).ReadString('}')
		require.NoError(t, err)
		require.Contains(t, line, "finish_reason")
	}
	close(proceed)
	const labels = `{caller="search",model="org/llm"`
	r.awaitMetrics("tokens_total"+labels+`,type="input"} 35`, "tokens_total"+labels+`,type="output"} 10`, "replies_without_usage_total"+labels+"} 1",
		"requests_total"+labels+`,status="2xx"} 5`, "requests_total"+labels+`,status="broken"} 1`, "requests_in_flight 0")
}

func TestARequestThatAProxyHasNotSentGoesToAnotherPod(t *testing.T) {
	var refusals atomic.Int32
	r := newRig(t, false, func(w http.ResponseWriter, request *http.Request) {
		if refusals.Add(-1) < 0 {
			echo(w, request)
			return
		}
		w.Header().Set(agentapi.HeaderNotSent, "true")
		http.Error(w, "this pod is out of service", http.StatusServiceUnavailable)
	})
	refusals.Store(maxAttempts - 1)
	_, reply := r.ask("POST "+chat, forLLM)
	assert.JSONEq(t, forLLM, reply)
	refusals.Store(maxAttempts)
	status, reply := r.ask("POST "+chat, forLLM)
	assert.Equal(t, "503 Unavailable", fmt.Sprint(status, " ", gjson.Get(reply, "error.code")))
}

func TestARedirectIsNotPassedOnAndARequestThatBreaksItsServerIsRepeatedOnce(t *testing.T) {
	var together sync.WaitGroup
	together.Add(5)
	r := newRig(t, false, func(w http.ResponseWriter, request *http.Request) {
		switch request.URL.Path {
		case chat:
			together.Done()
			together.Wait()
		case "/v1/messages":
			http.Redirect(w, request, "http://elsewhere.invalid", http.StatusTemporaryRedirect)
		default:
			panic(http.ErrAbortHandler)
		}
	})
	var clients sync.WaitGroup
	for range 5 { // They leave five connections open.
		clients.Go(func() { r.ask("POST "+chat, forLLM) })
	}
	clients.Wait()
	for _, path := range []string{"/v1/completions", "/v1/messages"} {
		status, reply := r.ask("POST "+path, forLLM)
		assert.Equal(t, "502 no_reply", fmt.Sprint(status, " ", gjson.Get(reply, "error.code")))
	}
	assert.EqualValues(t, 5+2+1, r.reached.Load())
}
