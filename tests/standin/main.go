// Command standin plays a model server in the demo and the tests. Like a real
// one it reads its weights once, and drops what it is doing on SIGTERM.
package main

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

func main() {
	port := flag.Int("port", 8000, "port to listen on")
	weights := flag.String("weights", "", "file whose first line is the answer")
	loading := flag.Duration("loading", 0, "how long to answer 503 after the start")
	healthy := flag.String("healthy-while", "", "file without which /health fails")
	download := flag.String("download", "", "copy this folder to the first argument and exit, as an init container would")
	await := flag.String("await", "", "file to wait for before doing anything else")
	failure := flag.String("fail", "", "a way to fail: crash, memory, disk, cpu, requests, grpc; on SIGTERM, clean-exit or deaf; "+
		"or in generating, stream-error, stall, silent, half-silent, comments, all-500 or quarter-500")
	key := flag.String("api-key", os.Getenv("STANDIN_API_KEY"), "bearer token without which nothing is generated; by default $STANDIN_API_KEY")
	load := flag.String("load", "", "file whose number /metrics gives as standin_requests")
	scale := flag.String("scale", "", "file whose number /scale answers a FleetAutoscaleReview with")
	streaming := flag.String("stream-until", "", "file whose appearance ends the reply of /stream")
	upstream := flag.String("relay", "", "URL that /relay asks, as a client on this pod's node")
	encrypts := flag.Bool("tls", false, "speak TLS, with a certificate that no client trusts")
	journal := flag.String("journal", "", "existing file to which the X-Request-Id of each chat is appended")
	endsAfter := flag.Duration("ends-after", 0, "how long to run before ending as a rank does that has lost its peer")
	engineConfig := engineFlags()
	flag.Parse()

	if *await != "" {
		awaitFile(*await)
	}
	fail(*failure)
	if *endsAfter > 0 {
		time.AfterFunc(*endsAfter, func() { log.Fatal("error: timed out waiting for the other ranks") })
	}
	if *download != "" {
		if err := os.CopyFS(flag.Arg(0), os.DirFS(*download)); err != nil {
			log.Fatal(err)
		}
		return
	}
	if text, set := os.LookupEnv("VLLM_PORT"); set {
		if _, err := strconv.Atoi(text); err != nil {
			log.Fatalf("VLLM_PORT %q is not a number", text)
		}
	}
	answer := os.Getenv("ANSWER")
	if *weights != "" {
		answer = firstLine(*weights)
	}
	loaded := time.Now().Add(*loading)

	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		_, err := os.Stat(*healthy)
		if time.Now().Before(loaded) || r.URL.Path == "/health" && *healthy != "" && err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if *failure == "requests" && r.URL.Path != "/health" {
			http.Error(w, "the prompt is longer than the context", http.StatusBadRequest)
			return
		}
		if r.URL.Path == "/missing" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprintln(w, answer+os.Getenv("SUFFIX"))
	})
	generated, engine := answer+os.Getenv("SUFFIX"), &fault{kind: *failure}
	chat := generate(llamaChat, generated, engine)
	if engineConfig.Slots > 0 {
		chat = newEngine(*engineConfig)
	}
	http.HandleFunc("POST /v1/chat/completions", withKey(*key, withJournal(*journal, chat)))
	http.HandleFunc("POST /api/generate", withKey(*key, generate(ollamaGenerate, generated, engine)))
	http.HandleFunc("POST /session", withKey(*key, sessions(generated)))
	http.HandleFunc("GET /v1/models", listModels)
	large := make([]byte, 200_000)
	http.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(large) })
	http.HandleFunc("/metrics", withNumber(*load, serveLoad))
	http.HandleFunc("/scale", withNumber(*scale, serveReview))
	http.HandleFunc("/stream", stream(answer, *streaming))
	http.HandleFunc("POST /v1/responses", stream(answer, *streaming))
	http.HandleFunc("/tokens", tokens)
	http.HandleFunc("POST /v1/completions", tokens) // A router passes on only such paths.
	http.HandleFunc("/relay", relay(*upstream))
	// Python compiles a model's code where it lies.
	http.HandleFunc("/compile", func(w http.ResponseWriter, _ *http.Request) {
		cache := filepath.Join(filepath.Dir(*weights), "__pycache__")
		err := os.Mkdir(cache, 0o755)
		if err == nil {
			err = os.WriteFile(filepath.Join(cache, "model.pyc"), []byte("bytecode"), 0o644)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	log.Fatal(serve(fmt.Sprintf(":%d", *port), withGRPC(*failure == "grpc", http.DefaultServeMux), *encrypts))
}

func serve(address string, handler http.Handler, encrypts bool) error {
	server := http.Server{Addr: address, Handler: handler}
	if !encrypts {
		server.Protocols = new(http.Protocols)
		server.Protocols.SetHTTP1(true)
		server.Protocols.SetUnencryptedHTTP2(true)
		return server.ListenAndServe()
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		return err
	}
	server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
	return server.ListenAndServeTLS("", "")
}

func awaitFile(path string) {
	for range time.Tick(100 * time.Millisecond) {
		if _, err := os.Stat(path); err == nil {
			return
		}
	}
}

func firstLine(path string) string {
	f, err := os.Open(path)
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Scan()
	return lines.Text()
}
