package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"strconv"
	"strings"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"
)

// googleStore is a bucket of Google Cloud Storage.
// It uses the JSON client that cloud.google.com/go/storage wraps: the wrapper adds gRPC and telemetry, several times its size.
type googleStore struct {
	bucket   string
	objects  *storage.ObjectsService
	identity *googleIdentity
}

func newGoogleStore(ctx context.Context, bucket string, opts Options) (objectStore, error) {
	emulator := withScheme(os.Getenv("STORAGE_EMULATOR_HOST"))
	transport, err := opts.newTransport()
	if err := cmp.Or(err, checkEndpoint("STORAGE_EMULATOR_HOST", emulator)); err != nil {
		return nil, err
	}
	g := &googleStore{bucket: bucket, identity: &googleIdentity{transport: transport, isEmulator: emulator != ""}}
	service, err := storage.NewService(ctx, option.WithHTTPClient(withoutRedirects(g.identity)))
	if err != nil {
		return nil, err
	}
	if emulator != "" {
		service.BasePath = strings.TrimSuffix(strings.TrimSuffix(emulator, "/"), "/storage/v1") + "/storage/v1/"
	}
	g.objects = service.Objects
	return g, nil
}

func googleFile(object *storage.Object) File {
	return File{Name: object.Name, Size: int64(min(object.Size, math.MaxInt64)), Tag: strconv.FormatInt(object.Generation, 10)} //nolint:gosec // It is capped.
}

func (g *googleStore) listPage(ctx context.Context, prefix, token string) (objects []File, next string, err error) {
	call := g.objects.List(g.bucket).Prefix(prefix).Fields("nextPageToken", "items(name,size,generation)")
	if token != "" {
		call.PageToken(token)
	}
	page, err := call.Context(ctx).Do()
	if err != nil {
		if err = g.explain(err); errors.Is(err, ErrNoSuchFile) {
			err = g.noBucket()
		}
		return nil, "", err
	}
	for _, object := range page.Items {
		if object != nil {
			objects = append(objects, googleFile(object))
		}
	}
	return objects, page.NextPageToken, nil
}

func (g *googleStore) noBucket() error {
	return fmt.Errorf("there is no bucket %q; correct its name", g.bucket)
}

// errGzipped is for an object whose size is that of its compressed form, and which Google sends only whole.
var errGzipped = errors.New("the object is stored with Content-Encoding: gzip; upload it again without --gzip-local, or gsutil's -z")

func (g *googleStore) stat(ctx context.Context, key string) (File, error) {
	object, err := g.objects.Get(g.bucket, key).Context(ctx).Do()
	if err != nil {
		if err = g.explain(err); errors.Is(err, ErrNoSuchFile) {
			// A missing bucket has the same status and reason. Only a list tells the two apart.
			if _, listErr := g.objects.List(g.bucket).Prefix(key).MaxResults(1).Context(ctx).Do(); listErr != nil && errors.Is(g.explain(listErr), ErrNoSuchFile) {
				err = g.noBucket()
			}
		}
		return File{}, err
	}
	if object.ContentEncoding == "gzip" {
		return File{}, errGzipped
	}
	return googleFile(object), nil
}

func (g *googleStore) read(ctx context.Context, key, tag string, start, end int64) (Reply, error) {
	call := g.objects.Get(g.bucket, key)
	if generation, _ := strconv.ParseInt(tag, 10, 64); generation != 0 {
		call.Generation(generation)
	}
	call.Header().Set("Range", byteRange(start, end))
	response, err := call.Context(ctx).Download()
	if err != nil {
		return Reply{}, g.explain(err)
	}
	if response.Header.Get("X-Goog-Stored-Content-Encoding") == "gzip" {
		defer response.Body.Close()
		return Reply{}, errGzipped
	}
	return replyOf(response, func(r *http.Response) error { return statusError(r.StatusCode, r.Header) })
}

// explain looks into Google's message, which alone tells the causes of a refusal apart, but does not quote it.
func (g *googleStore) explain(err error) error {
	if token, ok := errors.AsType[googleTokenError](err); ok {
		return token.error
	}
	failed, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return unansweredError(err)
	}
	switch refused := failed.Code == http.StatusUnauthorized || failed.Code == http.StatusForbidden; {
	case refused && g.identity.absence != nil:
		return fmt.Errorf("the bucket is not public, and %w", g.identity.absence)
	case failed.Code == http.StatusUnauthorized:
		return errors.New("the store refuses the token; check the service account, and this machine's clock")
	case refused && strings.Contains(failed.Body, "vpcServiceControls"):
		return errors.New("VPC Service Controls forbid the request; add the cluster's project to the bucket's perimeter")
	case refused && strings.Contains(failed.Body, "scope(s)"):
		return errors.New("the node's access scopes do not cover storage; use Workload Identity, or give the node the scope devstorage.read_only")
	case refused:
		return errors.New("the identity may not read it, or it does not exist; check the URI, and grant roles/storage.objectViewer on the bucket")
	case failed.Code == http.StatusBadRequest && strings.Contains(failed.Body, "requester pays"):
		return errors.New("the bucket makes the requester pay, which is not supported; copy the model to a bucket of your own")
	}
	return statusError(failed.Code, failed.Header)
}
