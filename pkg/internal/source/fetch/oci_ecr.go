package fetch

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/google/go-containerregistry/pkg/authn"
)

// ecrHost matches only ECR itself, since the token is good for every registry that the identity may read.
// Its group is the region, in whose place "s3" would make it the host of anyone's bucket.
var ecrHost = regexp.MustCompile(`^[0-9]{12}\.dkr[.-]ecr(?:-fips)?\.([a-z]+(?:-[a-z]+)+-[0-9]+)\.(?:amazonaws\.com|amazonaws\.com\.cn|amazonaws\.eu|on\.aws|on\.amazonwebservices\.com\.cn)$`)

// ecrRegion returns the region of a private registry of Amazon ECR, or "" for any other registry.
func ecrRegion(registry string) string {
	if match := ecrHost.FindStringSubmatch(registry); match != nil {
		return match[1]
	}
	return ""
}

// ecrLogin exchanges the AWS identity for a registry's password.
func (o Options) ecrLogin(ctx context.Context, region string) (login, error) {
	settings, client, err := o.loadAWSSettings(ctx)
	if err != nil {
		return login{}, err
	}
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		return login{}, fmt.Errorf("ECR needs an AWS identity or a pull Secret, and %w", explainNoAWSCredentials(err))
	}
	answer, err := ecr.NewFromConfig(settings, func(o *ecr.Options) {
		o.Region, o.HTTPClient, o.Retryer = region, client, aws.NopRetryer{}
	}).GetAuthorizationToken(ctx, nil)
	if err != nil {
		return login{}, explainECR(err)
	}
	if len(answer.AuthorizationData) == 0 {
		return login{}, errors.New("ECR's answer has no token; check AWS_ENDPOINT_URL")
	}
	return login{
		authn.FromConfig(authn.AuthConfig{Auth: aws.ToString(answer.AuthorizationData[0].AuthorizationToken)}),
		errors.New("the AWS identity may not read the repository; allow it ecr:BatchGetImage and ecr:GetDownloadUrlForLayer, and check the repository's name"),
	}, nil
}

func explainECR(err error) error {
	failed, answered := awsAnswer(err)
	switch code := awsErrorCode(err); {
	case !answered:
		return unansweredError(err)
	case code == "ThrottlingException":
		return transientError{error: errors.New("ECR limits the rate of requests for a token")}
	case code == "AccessDeniedException":
		return errors.New("the AWS identity may not sign in to ECR; allow it ecr:GetAuthorizationToken")
	case failed.HTTPStatusCode()/100 == 4:
		return fmt.Errorf("ECR refuses the AWS credentials (%.40s); check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN", code)
	}
	return statusError(failed.HTTPStatusCode(), failed.Response.Header)
}
