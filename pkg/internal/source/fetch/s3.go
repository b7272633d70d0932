package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// s3Store is a bucket of Amazon S3, or of a store with its API.
type s3Store struct {
	bucket   string
	settings aws.Config
	client   *s3.Client
	// isAWS is false if an endpoint is set. usesPaths is true if the bucket is in each request's path, and not in its host.
	isAWS, usesPaths bool

	// The first request looks for credentials, which may take requests. noCredentials is why there are none, or nil.
	findCredentials sync.Once
	noCredentials   error
}

func newS3Store(ctx context.Context, bucket string, opts Options) (objectStore, error) {
	style := os.Getenv("AWS_S3_ADDRESSING_STYLE")
	if !slices.Contains([]string{"", "auto", "path", "virtual"}, style) {
		return nil, errors.New("AWS_S3_ADDRESSING_STYLE must be virtual, path or auto")
	}
	settings, client, err := opts.loadAWSSettings(ctx)
	if err != nil {
		return nil, err
	}
	s := &s3Store{bucket: bucket, settings: settings}
	s.client = s3.NewFromConfig(settings, func(o *s3.Options) {
		s.isAWS = o.BaseEndpoint == nil
		s.usesPaths = style == "path" || style != "virtual" && !s.isAWS // Few other stores have a host name for each bucket.
		o.HTTPClient, o.Retryer, o.UsePathStyle = client, aws.NopRetryer{}, s.usesPaths
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	return s, cmp.Or(checkEndpoint("the profile's endpoint_url", aws.ToString(s.client.Options().BaseEndpoint)), s.checkKServeVariables())
}

// checkKServeVariables keeps a request that is meant for another store from going to AWS, or out without its keys.
func (s *s3Store) checkKServeVariables() error {
	for _, variable := range []string{"S3_ENDPOINT", "AWS_S3_ENDPOINT"} {
		if os.Getenv(variable) != "" && s.isAWS {
			return fmt.Errorf("%s is not read, so the request would go to AWS; give the store's address with its https:// in AWS_ENDPOINT_URL, or remove %[1]s", variable)
		}
	}
	if os.Getenv("awsAccessKeyID") != "" && os.Getenv("AWS_ACCESS_KEY_ID") == "" {
		return errors.New("awsAccessKeyID and awsSecretAccessKey are not read; name them AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	return nil
}

// identity is the option that makes a request anonymous if there are no credentials, since the bucket may be public.
func (s *s3Store) identity(ctx context.Context) func(*s3.Options) {
	s.findCredentials.Do(func() { _, s.noCredentials = s.settings.Credentials.Retrieve(ctx) })
	return func(o *s3.Options) {
		if s.noCredentials != nil {
			o.Credentials = nil
		}
	}
}

func (s *s3Store) listPage(ctx context.Context, prefix, token string) (objects []File, next string, err error) {
	page, err := s.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: &prefix, ContinuationToken: unlessEmpty(token)}, s.identity(ctx))
	if err != nil {
		return nil, "", s.explain(err, "s3:ListBucket")
	}
	for _, object := range page.Contents {
		objects = append(objects, File{Name: valueOf(object.Key), Size: max(0, valueOf(object.Size)), Tag: valueOf(object.ETag)})
	}
	if valueOf(page.IsTruncated) {
		next = valueOf(page.NextContinuationToken)
		if next == "" {
			return nil, "", errors.New("the store cuts its list short, and does not say how to go on; it must support ListObjectsV2")
		}
	}
	return objects, next, nil
}

func (s *s3Store) stat(ctx context.Context, key string) (File, error) {
	object, err := s.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &s.bucket, Key: &key}, s.identity(ctx))
	if failed, answered := awsAnswer(err); answered && failed.HTTPStatusCode()/100 == 4 {
		// The answer to HEAD has no body that would say why.
		reply, readErr := s.read(ctx, key, "", 0, 1)
		if readErr != nil {
			return File{}, readErr
		}
		defer reply.Body.Close()
	}
	if err != nil {
		return File{}, s.explain(err, "s3:GetObject")
	}
	return File{Name: key, Size: max(0, valueOf(object.ContentLength)), Tag: valueOf(object.ETag)}, nil
}

func (s *s3Store) read(ctx context.Context, key, tag string, start, end int64) (Reply, error) {
	object, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: &key, Range: new(byteRange(start, end)), IfMatch: unlessEmpty(tag)}, s.identity(ctx))
	if err != nil {
		return Reply{}, s.explain(err, "s3:GetObject")
	}
	return Reply{Body: object.Body, IsWhole: valueOf(object.ContentRange) == "", ContentRange: valueOf(object.ContentRange)}, nil
}

// pathStyleRefusals are the codes of stores that take a bucket only in the host's name.
var pathStyleRefusals = []string{"SecondLevelDomainForbidden", "PathStyleDomainForbidden", "PathStyleRequestNotAllowed", "InvalidPathAccess", "VirtualHostDomainRequired"}

// explain goes by S3's error code. It leaves out the message, which may quote the request's signature.
func (s *s3Store) explain(err error, permission string) error {
	failed, answered := awsAnswer(err)
	if !answered {
		return s.explainNoAnswer(err)
	}
	switch status, code := failed.HTTPStatusCode(), awsErrorCode(err); {
	case s.usesPaths && slices.Contains(pathStyleRefusals, code):
		return fmt.Errorf("the store takes only addresses like bucket.host (%s); set AWS_S3_ADDRESSING_STYLE=virtual", code)
	case status == http.StatusMovedPermanently, status == http.StatusTemporaryRedirect, code == "AuthorizationHeaderMalformed":
		return s.orWrongAddress(fmt.Errorf("the bucket is in another region; set AWS_REGION to %.40q", cmp.Or(failed.Response.Header.Get("X-Amz-Bucket-Region"), "its region")))
	case code == "NoSuchBucket":
		return s.orWrongAddress(fmt.Errorf("there is no bucket %q; correct its name", s.bucket))
	case status == http.StatusForbidden && s.noCredentials != nil:
		return s.orWrongAddress(fmt.Errorf("the bucket is not public, and %w", explainNoAWSCredentials(s.noCredentials)))
	case slices.Contains([]string{"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}, code):
		return s.orWrongAddress(fmt.Errorf("the store refuses the credentials (%s); check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN", code))
	case status == http.StatusForbidden:
		return s.orWrongAddress(fmt.Errorf("the credentials may not read it, or it does not exist (%.40s); check the URI, and allow %s", code, permission))
	case status == http.StatusBadRequest:
		return s.orWrongAddress(fmt.Errorf("the store refuses the request (%.40s)", code))
	case status == http.StatusPreconditionFailed:
		return errReplaced
	case status < http.StatusMultipleChoices:
		return transientError{error: err} // The answer broke off.
	default:
		return statusError(status, failed.Response.Header)
	}
}

func (s *s3Store) explainNoAnswer(err error) error {
	switch {
	case s.isAWS:
		return s.orWrongAddress(unansweredError(err))
	case !s.usesPaths && errors.As(err, new(*net.DNSError)):
		return fmt.Errorf("%w; if the store has no host name for each bucket, remove AWS_S3_ADDRESSING_STYLE", unansweredError(err))
	}
	return unansweredError(err)
}

// orWrongAddress adds the other cause that a refusal may have, and that the answer does not tell.
func (s *s3Store) orWrongAddress(err error) error {
	switch {
	case s.isAWS:
		return fmt.Errorf("%w. The request went to AWS: for another store, set AWS_ENDPOINT_URL, since KServe's annotation s3-endpoint is not read", err)
	case s.usesPaths:
		return fmt.Errorf("%w. If the store takes only addresses like bucket.host, set AWS_S3_ADDRESSING_STYLE=virtual", err)
	}
	return err
}
