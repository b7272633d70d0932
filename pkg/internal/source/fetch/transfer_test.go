package fetch

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/modelkeel/modelkeel/internal/test/model"
	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func isWeights(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, model.Weights) }

// forbidWeights fails the test if the weights are requested.
func (r *rig) forbidWeights(why string) {
	r.hub.Intercept(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		assert.False(r, isWeights(request), "no weights may be requested: %s", why)
		serve(w, request)
	})
}

func TestEachByteIsSentOnceAndEachAddressIsResolvedOnce(t *testing.T) {
	for _, opts := range []oms.SignOptions{{}, {Hash: oms.BLAKE3, ShardSize: 10000}} {
		r := newRig(t)
		r.model.Options = opts
		if opts.ShardSize > 0 {
			r.model.Remove("empty") // Shards cannot list it.
		}
		r.model.Sign()
		files := contentOf(t, r.model.Dir)
		r.model.Write("unsigned.bin", randomText(3, 5000))
		var last [2]int64
		require.NoError(t, r.fetchWith(t.Context(), func(j *Job) { j.Progress = func(done, total int64) { last = [2]int64{done, total} } }))
		assert.True(t, assert.ObjectsAreEqual(files, contentOf(t, r.path("."))))
		assert.Equal(t, [2]int64{weightsSize + 2002, weightsSize + 2002}, last)
		assert.EqualValues(t, weightsSize+2000+len(model.Read(t, r.model.Path("model.sig"))), r.hub.Sent.Load())
		assert.EqualValues(t, len(files)+1, r.hub.Resolves.Load(), "one for each file and the signature")
		assert.False(t, r.hub.TokenLeaked.Load())
	}
}

func TestAStalledRangeIsAskedForAgain(t *testing.T) {
	assert.Less(t, usualStallTimeout, 30*time.Second)
	stallTimeout = 500 * time.Millisecond
	defer func() { stallTimeout = usualStallTimeout }()
	r := newRig(t)
	var asked sync.Map
	r.hub.Intercept(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		wanted := request.Header.Get("Range")
		_, again := asked.LoadOrStore(request.URL.Path[41:]+" "+wanted, true)
		switch {
		case !again && wanted == byteRange(testRange, 2*testRange):
			w = &cutAfter{w, testRange / 2, func() { <-request.Context().Done() }}
		case !again && wanted == byteRange(2*testRange, 3*testRange):
			<-request.Context().Done() // It sends not even a header.
			return
		}
		serve(w, request)
	})
	r.mustFetch()
	_, resumed := asked.Load("/weights.bin " + byteRange(testRange*3/2, 2*testRange))
	assert.True(t, resumed, "only the second half is asked for")
}

func TestAnAddressThatExpiresIsResolvedAgainAndABranchThatMovesIsNot(t *testing.T) {
	r := newRig(t)
	other := model.Of(t, t.TempDir(), map[string]string{model.Weights: randomText(9, weightsSize)})
	var requests atomic.Int32
	r.hub.Intercept(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		switch requests.Add(1) {
		case 1: // The signature's.
			r.hub.Publish("main", other.Dir)
		case 3, 30:
			r.hub.Expire()
		}
		serve(w, request)
	})
	r.mustFetch()
	assert.Greater(t, r.hub.Resolves.Load(), int64(6))
	assert.False(t, r.hub.TokenLeaked.Load())
}

func TestARateLimitIsObeyed(t *testing.T) {
	r := newRig(t)
	var times []time.Time
	r.hub.Intercept(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		if strings.HasSuffix(request.URL.Path, ".sig") {
			times = append(times, time.Now())
			if len(times) == 1 {
				w.Header().Set("RateLimit", `"resolvers";r=0;t=1`)
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
		}
		serve(w, request)
	})
	r.mustFetch()
	r.hub.Intercept(nil)
	require.Len(t, times, 2)
	assert.GreaterOrEqual(t, times[1].Sub(times[0]), time.Second)

	now := time.Unix(1e9, 0)
	for headers, want := range map[[2]string]time.Duration{
		{`"resolvers";r=0;t=55`, "7"}: 55 * time.Second, {"", "7"}: 7 * time.Second, {"", "999999"}: maxRateLimitWait, {"junk", "-1"}: 0,
		{"", now.Add(time.Minute).UTC().Format(http.TimeFormat)}: time.Minute,
	} {
		assert.Equal(t, want, rateLimitWait(http.Header{"Ratelimit": {headers[0]}, "Retry-After": {headers[1]}}, now), headers)
	}
}

func TestAnInterruptedFetchLeavesNoBadFileAndResumes(t *testing.T) {
	r := newRig(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	require.ErrorIs(t, r.fetchWith(ctx, func(j *Job) {
		j.Progress = func(done, _ int64) {
			if done > weightsSize/4 {
				interrupt()
			}
		}
	}), context.Canceled)
	r.requireOnlyGoodFiles(contentOf(t, r.model.Dir))
	assert.NoFileExists(t, r.path(model.Weights))

	r.hub = source.NewHuggingFace(t, "127.0.0.1") // So that no earlier request is counted.
	r.hub.Publish("main", r.model.Dir)
	t.Setenv("HF_ENDPOINT", r.hub.URL)
	r.mustFetch()
	assert.Less(t, r.hub.Sent.Load(), int64(weightsSize*4/5))
}

func TestAPartialFileThatIsDamagedIsDownloadedAgain(t *testing.T) {
	r := newRig(t)
	r.hub.Intercept(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		if request.Header.Get("Range") == byteRange(39*testRange, 40*testRange) {
			w.WriteHeader(http.StatusInternalServerError)
		} else {
			serve(w, request)
		}
	})
	require.ErrorContains(t, r.fetch(), `downloading "weights.bin": the source answered 500`)
	partials, err := os.ReadDir(r.volume + "/partial")
	require.NoError(t, err)
	require.NotEmpty(t, partials)
	for _, partial := range partials {
		model.Flip(t, r.volume+"/partial/"+partial.Name())
	}
	r.hub.Intercept(nil)
	r.mustFetch()
}

func TestABadFileCostsNoOtherFileItsProgress(t *testing.T) {
	r := newRig(t)
	model.Flip(t, r.model.Path("a b/ü%2F#?.bin"))
	begun := make(chan struct{})
	var once sync.Once
	r.hub.Intercept(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		assert.Empty(t, request.Referer())
		switch {
		case isWeights(request) && request.Header.Get("Range") == byteRange(40*testRange, weightsSize):
			<-request.Context().Done()
			return
		case strings.HasSuffix(request.URL.Path, "?.bin"):
			<-begun
		}
		serve(w, request)
	})
	require.ErrorIs(t, r.fetchWith(t.Context(), func(j *Job) {
		j.Progress = func(done, _ int64) {
			if done >= 2*testRange {
				once.Do(func() { close(begun) })
			}
		}
	}), oms.ErrTampered)
	assert.FileExists(t, r.partialOfWeights())

	t.Log("progress counts the files that are there, so that it never seems to go back")
	r.hub.Intercept(nil)
	model.Flip(t, r.model.Path("a b/ü%2F#?.bin"))
	r.mustFetch()
	require.NoError(t, os.Remove(r.path("config.json")))
	require.NoError(t, r.fetchWith(t.Context(), func(j *Job) { j.Progress = func(done, _ int64) { assert.Greater(t, done, int64(weightsSize)) } }))
}

func TestASourceThatMisbehavesIsRefused(t *testing.T) {
	for want, answer := range map[string]func(w http.ResponseWriter, start, end int64){
		"more bytes than it announced": func(w http.ResponseWriter, start, end int64) {
			w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, end, weightsSize))
			w.WriteHeader(http.StatusPartialContent)
			for range 1000 { // It would go on.
				_, _ = w.Write(make([]byte, testRange))
			}
		},
		"another range": func(w http.ResponseWriter, start, end int64) {
			w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start+1, end, weightsSize))
			w.WriteHeader(http.StatusPartialContent)
		},
		"its size changed": func(w http.ResponseWriter, start, end int64) {
			w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, end, 1<<40))
			w.WriteHeader(http.StatusPartialContent)
		},
		`"/models/llm/weights.bin" differs from what was signed`: func(w http.ResponseWriter, _, _ int64) { _, _ = w.Write(make([]byte, weightsSize)) },
	} {
		r := newRig(t)
		r.hub.Intercept(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
			var start, end int64
			if _, err := fmt.Sscanf(request.Header.Get("Range"), "bytes=%d-%d", &start, &end); err == nil && isWeights(request) {
				answer(w, start, end)
			} else {
				serve(w, request)
			}
		})
		assert.ErrorContains(t, r.fetch(), want)
		assert.NoFileExists(t, r.path(model.Weights))
		partials, _ := os.ReadDir(r.volume + "/partial")
		for _, partial := range partials {
			info, err := partial.Info()
			require.NoError(t, err)
			assert.LessOrEqual(t, info.Size(), int64(weightsSize+8*41))
		}
	}
}

func TestAnyMixOfFaultsEndsInTheModel(t *testing.T) {
	r := newRig(t)
	rapid.Check(t, func(draw *rapid.T) {
		require.NoError(t, os.RemoveAll(r.path(".")))
		faults := make(chan int, maxFailures)
		for _, fault := range rapid.SliceOfN(rapid.IntRange(-4, testRange), 0, maxFailures-2).Draw(draw, "faults") {
			faults <- fault
		}
		ignoresRanges, spacing := rapid.Bool().Draw(draw, "ignores ranges"), rapid.Int32Range(1, 9).Draw(draw, "spacing")
		var requests atomic.Int32
		r.hub.Intercept(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
			if ignoresRanges {
				request.Header.Del("Range")
			}
			if requests.Add(1)%spacing != 0 || len(faults) == 0 {
				serve(w, request)
				return
			}
			select {
			case fault := <-faults:
				if fault < 0 {
					w.WriteHeader([]int{408, 500, 502, 503}[-fault-1])
					return
				}
				w = &cutAfter{w, fault * int(spacing), func() {}}
			default:
			}
			serve(w, request)
		})
		r.mustFetch()
	})
}

func TestAWebServerNeedsItsCAOrInsecureAndAProxyIsHonoured(t *testing.T) {
	r := newRig(t)
	files := http.StripPrefix("/llm", http.FileServer(http.Dir(r.model.Dir)))
	plain := httptest.NewServer(files)
	defer plain.Close()
	mux := http.NewServeMux()
	mux.Handle("/llm/", files)
	mux.Handle("/moved/", http.RedirectHandler(plain.URL+"/llm/model.sig?Signature=secret", http.StatusFound))
	secure := httptest.NewTLSServer(mux)
	defer secure.Close()

	r.uri, r.opts = secure.URL+"/llm", Options{}
	require.ErrorContains(t, r.fetch(), "caBundle")
	r.opts.CABundle = append([]byte("\uFEFF"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})...)
	r.mustFetch()

	r.uri = secure.URL + "/moved"
	err := r.fetch()
	require.ErrorContains(t, err, "plain http is not allowed")
	assert.NotContains(t, err.Error(), "secret")

	// Only the proxy is dialled, and it answers for the name itself.
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(p *httputil.ProxyRequest) { p.Out.URL.Host = plain.Listener.Addr().String() }, Transport: &http.Transport{}})
	defer proxy.Close()
	for name, value := range map[string]string{"HTTP_PROXY": proxy.URL, "http_proxy": "", "NO_PROXY": "", "no_proxy": ""} {
		t.Setenv(name, value)
	}
	r.uri, r.opts, r.volume = "http://models.invalid/llm/", Options{Insecure: true}, t.TempDir()
	r.mustFetch()
}

func TestTheHubsRefusalsSayWhatToDo(t *testing.T) {
	for want, change := range map[string]func(r *rig){
		"is gated; request access":                     func(r *rig) { r.hub.Gated.Store(true) },
		`has no revision "v2"`:                         func(r *rig) { r.uri += "@v2" },
		"correct its name, or check that HF_TOKEN":     func(r *rig) { r.uri += "2" },
		"check that HF_TOKEN is valid":                 func(r *rig) { r.Setenv("HF_TOKEN", "hf_wrongtoken") },
		"give a token that may read it":                func(r *rig) { r.Setenv("HF_TOKEN", ""); r.Setenv("HF_TOKEN_PATH", r.volume+"/none") },
		`the source has no signature "model.sig"`:      func(r *rig) { r.model.Remove("model.sig") },
		`"config.json" is signed, but the source does`: func(r *rig) { r.model.Remove("config.json") },
		"was not made with the trusted key":            func(r *rig) { r.model.Key = model.NewKey(r) },
		"plain http is not allowed":                    func(r *rig) { r.opts.Insecure = false },
	} {
		r := newRig(t)
		change(r)
		r.forbidWeights(want)
		err := r.fetch()
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hf_")
	}
}

func TestAnErrorNamesOnlyTheHostOfAURL(t *testing.T) {
	r := newRig(t)
	r.hub.Intercept(func(http.ResponseWriter, *http.Request, http.HandlerFunc) { panic(http.ErrAbortHandler) })
	err := r.fetch()
	require.ErrorContains(t, err, `"`+r.hub.StorageURL+`"`)
	assert.NotContains(t, err.Error(), "signed-")
	assert.EqualError(t, redactedError{fmt.Errorf("via HTTP://user:p@ss@proxy:3128/x, %q", "https://cdn/a?sig=1")}, `via HTTP://proxy:3128 "https://cdn"`)
}
