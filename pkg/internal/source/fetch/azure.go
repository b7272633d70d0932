package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

// azureStore is a container of Azure Blob Storage.
type azureStore struct{ *azureAccess }

func newAzureStore(_ context.Context, name string, opts Options) (objectStore, error) {
	access, err := newAzureAccess(name, opts)
	return azureStore{access}, err
}

// azureTag adds the quotes that an ETag has in a header, but not in a list.
func azureTag(etag *azcore.ETag) string {
	if valueOf(etag) == "" {
		return ""
	}
	return `"` + strings.Trim(string(*etag), `"`) + `"`
}

func (a azureStore) listPage(ctx context.Context, prefix, token string) (objects []File, next string, err error) {
	var page container.ListBlobsFlatResponse
	if err := a.do(func(client *container.Client) (err error) {
		options := &container.ListBlobsFlatOptions{Prefix: unlessEmpty(prefix), Marker: unlessEmpty(token), Include: container.ListBlobsInclude{Metadata: true}}
		page, err = client.NewListBlobsFlatPager(options).NextPage(ctx)
		return err
	}); err != nil {
		return nil, "", a.explain(err)
	}
	for _, item := range valueOf(page.Segment).BlobItems {
		properties := valueOf(item.Properties)
		object := File{Name: valueOf(item.Name), Size: max(0, valueOf(properties.ContentLength)), Tag: azureTag(properties.ETag)}
		for key, value := range item.Metadata {
			// This is how Data Lake Storage, AzCopy and blobfuse mark a folder.
			if strings.EqualFold(key, "hdi_isfolder") && strings.EqualFold(valueOf(value), "true") {
				object.Name = strings.TrimSuffix(object.Name, "/") + "/"
			}
		}
		objects = append(objects, object)
	}
	return objects, valueOf(page.NextMarker), nil
}

func (a azureStore) stat(ctx context.Context, key string) (File, error) {
	var properties blob.GetPropertiesResponse
	if err := a.do(func(client *container.Client) (err error) {
		properties, err = client.NewBlobClient(key).GetProperties(ctx, nil)
		return err
	}); err != nil {
		return File{}, a.explain(err)
	}
	return File{Name: key, Size: max(0, valueOf(properties.ContentLength)), Tag: azureTag(properties.ETag)}, nil
}

func (a azureStore) read(ctx context.Context, key, tag string, start, end int64) (Reply, error) {
	var response blob.DownloadStreamResponse
	if err := a.do(func(client *container.Client) (err error) {
		response, err = client.NewBlobClient(key).DownloadStream(ctx, &blob.DownloadStreamOptions{
			Range:            blob.HTTPRange{Offset: start, Count: end - start},
			AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: unlessEmpty(azcore.ETag(tag))}},
		})
		return err
	}); err != nil {
		return Reply{}, a.explain(err)
	}
	return Reply{Body: response.Body, IsWhole: valueOf(response.ContentRange) == "", ContentRange: valueOf(response.ContentRange)}, nil
}

// explain goes by Azure's error code. It leaves out the SDK's error, which quotes the answer, and with it the string that was signed.
func (a azureStore) explain(err error) error {
	if token, ok := errors.AsType[azureTokenError](err); ok {
		return token.error
	}
	failed, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return unansweredError(err)
	}
	switch code := failed.ErrorCode; {
	case code == "ContainerNotFound":
		return fmt.Errorf("the account has no container %q; correct its name, or the account's", a.container)
	case code == "BlobArchived":
		return errors.New("the blob is in the archive tier; move it to an online tier")
	case failed.StatusCode == http.StatusPreconditionFailed:
		return errReplaced
	case code == "AuthorizationFailure":
		return fmt.Errorf("the account refuses the request (%s); check that its firewall admits this network, and %s", code, a.remedy)
	case code == "KeyBasedAuthenticationNotPermitted":
		return errors.New("the account allows neither its keys nor a SAS token signed with one; remove them, and use a workload identity")
	case isAzureRefusal(err):
		return fmt.Errorf("the store refuses the credentials (%d %.40s); %s", failed.StatusCode, code, a.remedy)
	}
	return statusError(failed.StatusCode, failed.RawResponse.Header)
}

// isAzureRefusal counts the ways in which Azure hides a private container from an anonymous request too.
func isAzureRefusal(err error) bool {
	failed, ok := errors.AsType[*azcore.ResponseError](err)
	return ok && (failed.StatusCode == http.StatusUnauthorized || failed.StatusCode == http.StatusForbidden ||
		slices.Contains([]string{"InvalidAuthenticationInfo", "PublicAccessNotPermitted", "ResourceNotFound"}, failed.ErrorCode))
}
