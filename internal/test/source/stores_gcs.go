package source

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"
)

// GCS is fake-gcs-server with one bucket. It checks no credentials.
type GCS struct {
	URL     string
	tb      testing.TB
	service *storage.Service
}

// NewGCS starts the server on an IP address, until the test ends.
func NewGCS(tb testing.TB, ip string) *GCS {
	tb.Helper()
	port := FreePorts(tb, ip, 1)[0]
	address := net.JoinHostPort(ip, port)
	Start(tb, tb.TempDir(), Program(tb, "fake-gcs", "fake-gcs-server"), "-scheme", "http", "-host", ip, "-port", port, "-backend", "memory")
	AwaitListener(tb, address)

	store := &GCS{URL: "http://" + address, tb: tb}
	var err error
	store.service, err = storage.NewService(tb.Context(), option.WithHTTPClient(&http.Client{Transport: &http.Transport{}}), option.WithEndpoint(store.URL+"/storage/v1/"))
	require.NoError(tb, err)
	_, err = store.service.Buckets.Insert("tests", &storage.Bucket{Name: Bucket}).Do()
	require.NoError(tb, err)
	return store
}

// Upload copies a folder to a prefix, and returns its URI.
func (g *GCS) Upload(prefix, dir string) (uri string) {
	g.tb.Helper()
	for _, name := range filesOf(g.tb, dir) {
		g.Put(&storage.Object{Name: prefix + "/" + name}, filepath.Join(dir, name))
	}
	return "gs://" + Bucket + "/" + prefix
}

// Put uploads one file as an object.
func (g *GCS) Put(object *storage.Object, file string) {
	g.tb.Helper()
	f, err := os.Open(file)
	require.NoError(g.tb, err)
	defer f.Close()
	_, err = g.service.Objects.Insert(Bucket, object).Media(f, googleapi.ChunkSize(0)).Do()
	require.NoError(g.tb, err)
}
