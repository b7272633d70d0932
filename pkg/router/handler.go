package router

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/router/internal/catalog"
	"github.com/modelkeel/modelkeel/pkg/router/internal/keys"
	"github.com/modelkeel/modelkeel/pkg/router/internal/request"
)

const (
	modelsPath = "/v1/models"
	// bodyTimeout keeps a client that has stopped sending from holding its share of the memory.
	bodyTimeout = 2 * time.Minute
)

// inferencePaths are all that reach a server. They are compared as they were sent, so no other spelling passes.
var inferencePaths = []string{
	"/v1/chat/completions", "/v1/completions", "/v1/embeddings", "/v1/rerank", "/v2/rerank", "/rerank", "/v1/responses",
	"/v1/messages", "/v1/messages/count_tokens", "/v1/audio/transcriptions", "/v1/audio/translations", "/v1/audio/speech",
}

// keyHeaders are where the clients of OpenAI, Anthropic and Azure send a key.
var keyHeaders = []string{"Authorization", "X-Api-Key", "Api-Key"}

type handler struct {
	options
	log              *slog.Logger
	metrics          *metrics
	budget           request.Budget
	transport, fresh *http.Transport
	proxy            *httputil.ReverseProxy

	catalog  atomic.Pointer[catalog.Catalog]
	keys     atomic.Pointer[keys.Keys]
	stopping atomic.Bool
	// scrapes counts the requests for the metrics.
	scrapes atomic.Int64
}

func newHandler(opts options, log *slog.Logger) *handler {
	h := &handler{options: opts, log: log, metrics: newMetrics(), budget: request.NewBudget(opts.memory / 2), transport: newTransport(true), fresh: newTransport(false)}
	h.proxy = h.newProxy()
	h.keys.Store(new(keys.Keys))
	return h
}

// publish takes a new catalog, and tells of each claim that it newly ignores.
func (h *handler) publish(next *catalog.Catalog) {
	earlier := cmp.Or(h.catalog.Swap(next), &catalog.Catalog{})
	known := map[catalog.Ignored]bool{}
	for _, claim := range earlier.Ignored {
		known[claim] = true
	}
	for _, claim := range next.Ignored {
		if !known[claim] {
			h.log.Warn("ignoring a name", "namespace", claim.Namespace, "server", claim.Server, "model", claim.Name, "reason", claim.Reason)
		}
	}
	h.metrics.setCatalog(earlier, &h.catalog)
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.stopping.Load() {
		w.Header().Set("Connection", "close")
	}
	if refused := h.serve(w, r); refused != nil {
		h.metrics.refused.WithLabelValues(refused.Code).Inc()
		// Go would otherwise wait for the rest of the body before it answers, and a stranger would keep one of the connections.
		w.Header().Set("Connection", "close")
		refused.write(w)
	}
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) *apiError {
	caller, models, path := h.callerOf(r), h.catalog.Load(), r.URL.EscapedPath()
	switch {
	case caller == "":
		w.Header().Set("WWW-Authenticate", "Bearer")
		return newError(http.StatusUnauthorized, "invalid_api_key", "the API key is wrong or missing; send it as Authorization: Bearer KEY")
	case models == nil:
		return newError(http.StatusServiceUnavailable, "router_starting", "the router is starting")
	case r.Method == http.MethodGet && path == modelsPath:
		list := modelList{Object: "list", Data: []model{}}
		for _, name := range slices.Sorted(maps.Keys(models.Servers)) {
			list.Data = append(list.Data, describe(name, models.Servers[name]))
		}
		writeJSON(w, http.StatusOK, list)
	case r.Method == http.MethodGet && strings.HasPrefix(path, modelsPath+"/"):
		name := strings.TrimPrefix(r.URL.Path, modelsPath+"/")
		if models.Servers[name] == nil {
			return unknownModel(name)
		}
		writeJSON(w, http.StatusOK, describe(name, models.Servers[name]))
	case r.Method == http.MethodPost && slices.Contains(inferencePaths, path):
		return h.route(w, r, caller)
	default:
		return newError(http.StatusNotFound, "unknown_url", fmt.Sprintf("there is no %.10s %.200s; the router passes on only inference requests, such as POST /v1/chat/completions", r.Method, path))
	}
	return nil
}

func (h *handler) callerOf(r *http.Request) (caller string) {
	if h.anonymous {
		return "anonymous"
	}
	for _, name := range keyHeaders {
		if words := strings.Fields(r.Header.Get(name)); caller == "" && len(words) > 0 {
			if strings.EqualFold(words[0], "Bearer") {
				words = words[1:]
			}
			caller = h.keys.Load().Caller(strings.Join(words, " "))
		}
	}
	return caller
}

func unknownModel(name string) *apiError {
	return newError(http.StatusNotFound, "model_not_found", fmt.Sprintf("there is no model %.256q; GET /v1/models lists them", name))
}

func (h *handler) route(w http.ResponseWriter, r *http.Request, caller string) *apiError {
	switch {
	case cmp.Or(r.Header.Get("Content-Encoding"), "identity") != "identity":
		return newError(http.StatusUnsupportedMediaType, "invalid_body", "the router cannot find the model in a compressed body; send it without Content-Encoding")
	case r.URL.Query().Has("model"), len(r.Header.Values("Content-Type")) > 1:
		return newError(http.StatusBadRequest, "invalid_body", "the request may name its model only in its body, which has one Content-Type")
	}
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout)) // Go's own server supports it.
	body, err := h.budget.Read(r.Body, r.ContentLength)
	switch {
	case errors.Is(err, request.ErrTooLarge):
		return newError(http.StatusRequestEntityTooLarge, "request_too_large", err.Error())
	case errors.Is(err, request.ErrNoRoom):
		return newError(http.StatusServiceUnavailable, "router_busy", err.Error())
	case err != nil:
		return newError(http.StatusBadRequest, "invalid_body", "the body is incomplete, or took over two minutes")
	}
	defer body.Release()
	_ = connection.SetReadDeadline(time.Time{})
	name, err := request.Model(r.Header.Get("Content-Type"), body.Bytes())
	if err != nil {
		return newError(http.StatusBadRequest, "invalid_body", err.Error())
	}
	server := h.catalog.Load().Servers[name]
	if server == nil {
		return unknownModel(name)
	}
	h.forward(w, r, &exchange{caller: caller, model: name, server: server, body: body, client: connection})
	return nil
}
