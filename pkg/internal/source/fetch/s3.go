package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

const defaultRegion = "us-east-1"

// bucket is a prefix in an S3 bucket.
type bucket struct {
	name, prefix string
	// connect looks for credentials once, which may take requests.
	connect func(context.Context) *s3.Client
	// noCredentials is why requests are anonymous, or nil. It is set by connect.
	noCredentials error
	// etags has the version of each object when it was first seen, so that all of its ranges are of that version.
	etags sync.Map
}

func newBucket(ctx context.Context, from uri.URI, opts Options) (Source, error) {
	var configureErr error
	settings, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion(defaultRegion), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { configureErr = opts.configure(t) })))
	if err := cmp.Or(err, configureErr); err != nil {
		return nil, fmt.Errorf("reading the AWS settings: %w", redactedError{err})
	}
	// The SDK has added AWS_CA_BUNDLE to this transport. Only requests to S3 are guarded: a credentials endpoint on the node is plain http.
	transport := settings.HTTPClient.(*awshttp.BuildableClient).GetTransport()
	b := &bucket{name: from.Location, prefix: from.Path}
	var once sync.Once
	var client *s3.Client
	b.connect = func(ctx context.Context) *s3.Client {
		once.Do(func() {
			_, b.noCredentials = settings.Credentials.Retrieve(ctx)
			if b.noCredentials != nil {
				settings.Credentials = aws.AnonymousCredentials{} // The bucket may be public.
			}
			client = s3.NewFromConfig(settings, func(o *s3.Options) {
				o.HTTPClient = &http.Client{Transport: opts.guard(transport), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
				o.Retryer = aws.NopRetryer{}
				o.UsePathStyle = o.BaseEndpoint != nil // Few other stores have a host name for each bucket.
				o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
			})
		})
		return client
	}
	return b, nil
}

func (*bucket) timeouts() timeouts { return timeouts{stallTimeout, stallTimeout} }

func (*bucket) Version() string { return "" }

func (b *bucket) List(ctx context.Context) (files []File, err error) {
	pages := s3.NewListObjectsV2Paginator(b.connect(ctx), &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &b.prefix})
	for entries := 0; pages.HasMorePages(); {
		page, err := withTimeout(stallTimeout, func(ctx context.Context) (*s3.ListObjectsV2Output, error) { return pages.NextPage(ctx) })(ctx)
		if err != nil {
			return nil, b.explain(err)
		}
		entries += len(page.Contents) + 1
		if entries > 2*maxListed {
			return nil, fmt.Errorf("the prefix has more files than the limit of %d", maxListed)
		}
		for _, object := range page.Contents {
			// A key that ends in a slash is how consoles make a folder.
			if name := strings.TrimPrefix(aws.ToString(object.Key), b.prefix); name != "" && !strings.HasSuffix(name, "/") {
				files = append(files, File{Name: name, Size: max(0, aws.ToInt64(object.Size))})
				b.etags.Store(name, object.ETag)
			}
		}
	}
	return files, nil
}

func (b *bucket) Size(ctx context.Context, name string) (int64, error) {
	object, err := b.connect(ctx).HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: new(b.prefix + name)})
	if refused, ok := errors.AsType[*awshttp.ResponseError](err); ok && refused.HTTPStatusCode()/100 == 4 {
		// The answer to HEAD has no body that would say why.
		reply, readErr := b.Read(ctx, name, 0, 1)
		if readErr != nil {
			return 0, readErr
		}
		defer reply.Body.Close()
	}
	if err != nil {
		return 0, b.explain(err)
	}
	b.etags.Store(name, object.ETag)
	return max(0, aws.ToInt64(object.ContentLength)), nil
}

func (b *bucket) Read(ctx context.Context, name string, start, end int64) (Reply, error) {
	request := &s3.GetObjectInput{Bucket: &b.name, Key: new(b.prefix + name), Range: new(byteRange(start, end))}
	if etag, known := b.etags.Load(name); known {
		request.IfMatch = etag.(*string)
	}
	object, err := b.connect(ctx).GetObject(ctx, request)
	if err != nil {
		return Reply{}, b.explain(err)
	}
	return Reply{Body: object.Body, IsWhole: aws.ToString(object.ContentRange) == "", ContentRange: aws.ToString(object.ContentRange)}, nil
}

// explain goes by S3's error code. It leaves out the message, which may quote the request's signature.
func (b *bucket) explain(err error) error {
	failed, ok := errors.AsType[*awshttp.ResponseError](err)
	if !ok || failed.Response == nil || failed.HTTPStatusCode() == 0 {
		if sending, ok := errors.AsType[*url.Error](err); ok {
			err = sending // The SDK adds only empty fields to it.
		}
		return requestError(err)
	}
	var code string
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		code = api.ErrorCode()
	}
	switch status, region := failed.HTTPStatusCode(), failed.Response.Header.Get("X-Amz-Bucket-Region"); {
	case status == http.StatusMovedPermanently, status == http.StatusTemporaryRedirect, code == "AuthorizationHeaderMalformed":
		return fmt.Errorf("the bucket is in another region; set AWS_REGION to %.40q", cmp.Or(region, "its region"))
	case code == "NoSuchBucket":
		return fmt.Errorf("there is no bucket %q; correct its name, or set AWS_ENDPOINT_URL for a store other than AWS", b.name)
	case status == http.StatusForbidden && b.noCredentials != nil:
		// The SDK's own error is left out, as it can quote what a credential process has printed.
		err := errors.New("the bucket is not public, and no credentials were found; give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile or workload identity that works")
		if api, ok := errors.AsType[smithy.APIError](b.noCredentials); ok {
			return fmt.Errorf("%w (the identity was refused with %.40s)", err, api.ErrorCode())
		}
		return err
	case code == "InvalidAccessKeyId", code == "SignatureDoesNotMatch", code == "ExpiredToken", code == "InvalidToken":
		return fmt.Errorf("the store refuses the credentials (%s); check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN", code)
	case status == http.StatusForbidden:
		return fmt.Errorf("the credentials may not read it, or it does not exist (%.40s); check the URI, and allow s3:GetObject", code)
	case status == http.StatusPreconditionFailed:
		return errors.New("the object was replaced during the download; try again")
	case status < http.StatusMultipleChoices:
		return transientError{error: err} // The answer broke off.
	default:
		return statusError(status, failed.Response.Header)
	}
}
