package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
)

const defaultRegion = "us-east-1"

// loadAWSSettings returns what S3 and ECR share: the SDK's settings, and the client for requests to either. It makes no request.
func (o Options) loadAWSSettings(ctx context.Context) (aws.Config, *http.Client, error) {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_ENDPOINT_URL") || name == "AWS_CONTAINER_CREDENTIALS_FULL_URI" {
			if err := checkEndpoint(name, value); err != nil {
				return aws.Config{}, nil, err
			}
		}
	}
	var configureErr error
	settings, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion(defaultRegion), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { configureErr = o.configure(t) })))
	if err := cmp.Or(err, configureErr); err != nil {
		return aws.Config{}, nil, fmt.Errorf("reading the AWS settings: %w", redactedError{err})
	}
	// The SDK has added AWS_CA_BUNDLE to this transport. Its own requests are not guarded: a credentials endpoint on the node is plain http.
	transport := settings.HTTPClient.(*awshttp.BuildableClient).GetTransport()
	return settings, withoutRedirects(o.guard(transport)), checkEndpoint("the profile's endpoint_url", aws.ToString(settings.BaseEndpoint))
}

// explainNoAWSCredentials leaves out the SDK's own error, which can quote what a credential process has printed.
func explainNoAWSCredentials(cause error) error {
	err := errors.New("no credentials were found; give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile or workload identity that works")
	if code := awsErrorCode(cause); code != "" {
		return fmt.Errorf("%w (the identity was refused with %.40s)", err, code)
	}
	return err
}

// awsAnswer returns the response that an error of the SDK is about, if one has come.
func awsAnswer(err error) (failed *awshttp.ResponseError, answered bool) {
	failed, ok := errors.AsType[*awshttp.ResponseError](err)
	return failed, ok && failed.Response != nil && failed.HTTPStatusCode() != 0
}

func awsErrorCode(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}
