package source

import (
	"context"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// The credentials of the stores.
const (
	User     = "thetestsuser"
	Password = "the-password-of-the-tests"
	Bucket   = "models"
)

const patience = 2 * time.Minute

// Program returns the path of a program of hack/tools.
func Program(tb testing.TB, tool, name string) string {
	tb.Helper()
	dir, err := repo.Tool(tool)
	require.NoError(tb, err)
	return filepath.Join(dir, name)
}

// FreePorts returns ports that were all free a moment ago.
func FreePorts(tb testing.TB, ip string, count int) (ports []string) {
	tb.Helper()
	for range count {
		listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", net.JoinHostPort(ip, "0"))
		require.NoError(tb, err)
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

// Start runs a server until the test ends.
func Start(tb testing.TB, dir, program string, args ...string) {
	tb.Helper()
	StartWith(tb, nil, dir, program, args...)
}

// StartWith is Start with further variables.
func StartWith(tb testing.TB, env []string, dir, program string, args ...string) {
	tb.Helper()
	logs, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(tb, err)
	defer logs.Close()
	cmd := exec.CommandContext(context.WithoutCancel(tb.Context()), program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = dir, logs, logs, append([]string{"HOME=" + dir, "AWS_EC2_METADATA_DISABLED=true"}, env...)
	require.NoError(tb, cmd.Start())
	tb.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended by itself.
		_ = cmd.Wait()
		if text, _ := os.ReadFile(logs.Name()); tb.Failed() {
			tb.Logf("the end of the log of %s:\n%s", filepath.Base(program), text[max(0, len(text)-1500):])
		}
	})
}

// AwaitListener waits until an address takes connections.
func AwaitListener(tb testing.TB, address string) {
	tb.Helper()
	require.EventuallyWithT(tb, func(c *assert.CollectT) {
		connection, err := new(net.Dialer).DialContext(tb.Context(), "tcp", address)
		require.NoError(c, err)
		assert.NoError(c, connection.Close())
	}, patience, 50*time.Millisecond)
}

// filesOf returns the names of the files below a folder.
func filesOf(tb testing.TB, dir string) (names []string) {
	tb.Helper()
	require.NoError(tb, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

// S3 is SeaweedFS with one private bucket.
type S3 struct {
	URL    string
	tb     testing.TB
	client *s3.Client
}

// NewS3 starts the server on an IP address, until the test ends.
func NewS3(tb testing.TB, ip string) *S3 {
	tb.Helper()
	dir, ports := tb.TempDir(), FreePorts(tb, ip, 8)
	identities := fmt.Sprintf(`{"identities": [{"name": "tests", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`, User, Password)
	require.NoError(tb, os.WriteFile(dir+"/s3.json", []byte(identities), 0o600))
	args := []string{
		"server", "-dir=.", "-ip=" + ip, "-ip.bind=" + ip, "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false", "-master.peers=none",
		"-volume.max=100", "-master.volumeSizeLimitMB=4096", "-volume.minFreeSpace=1MiB", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
	}
	for i, flag := range []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"} {
		args = append(args, "-"+flag+"="+ports[i])
	}
	Start(tb, dir, Program(tb, "seaweedfs", "weed"), args...)

	store := &S3{URL: "http://" + net.JoinHostPort(ip, ports[0]), tb: tb}
	store.client = s3.New(s3.Options{
		BaseEndpoint: &store.URL, Region: "us-east-1", UsePathStyle: true, Credentials: credentials.NewStaticCredentialsProvider(User, Password, ""),
		HTTPClient: &http.Client{Transport: &http.Transport{}}, RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
	})
	require.EventuallyWithT(tb, func(c *assert.CollectT) {
		_, err := store.client.CreateBucket(tb.Context(), &s3.CreateBucketInput{Bucket: new(Bucket)})
		assert.NoError(c, err)
	}, patience, 200*time.Millisecond)
	return store
}

// Upload copies a folder to a prefix, and returns its URI.
func (s *S3) Upload(prefix, dir string) (uri string) {
	s.tb.Helper()
	for _, name := range filesOf(s.tb, dir) {
		require.EventuallyWithT(s.tb, func(c *assert.CollectT) { // The store takes writes only once its volume server has reported.
			f, err := os.Open(filepath.Join(dir, name))
			require.NoError(c, err)
			defer f.Close()
			_, err = s.client.PutObject(s.tb.Context(), &s3.PutObjectInput{Bucket: new(Bucket), Key: new(prefix + "/" + name), Body: f})
			assert.NoError(c, err)
		}, 5*patience, 100*time.Millisecond)
	}
	return "s3://" + Bucket + "/" + prefix
}

// Env returns the variables that lead a client to the store.
func (s *S3) Env() map[string]string {
	return map[string]string{"AWS_ENDPOINT_URL": s.URL, "AWS_ACCESS_KEY_ID": User, "AWS_SECRET_ACCESS_KEY": Password, "AWS_EC2_METADATA_DISABLED": "true"}
}

// Registry is the distribution project's registry, with one user.
type Registry struct {
	Host string
	tb   testing.TB
}

// NewRegistry starts the server on an IP address, until the test ends.
func NewRegistry(tb testing.TB, ip string) *Registry {
	tb.Helper()
	dir := tb.TempDir()
	r := &Registry{Host: net.JoinHostPort(ip, FreePorts(tb, ip, 1)[0]), tb: tb}
	hash, err := bcrypt.GenerateFromPassword([]byte(Password), bcrypt.MinCost)
	require.NoError(tb, err)
	require.NoError(tb, os.WriteFile(dir+"/htpasswd", fmt.Appendf(nil, "%s:%s\n", User, hash), 0o600))
	require.NoError(tb, os.WriteFile(dir+"/config.yaml", fmt.Appendf(nil,
		`{version: 0.1, http: {addr: %q}, storage: {filesystem: {rootdirectory: %q}}, auth: {htpasswd: {realm: tests, path: htpasswd}}}`, r.Host, dir), 0o600))
	Start(tb, dir, Program(tb, "registry", "docker-registry"), "serve", "config.yaml")
	AwaitListener(tb, r.Host)
	return r
}

// Push has `oras push` push each file of a folder, and returns the artifact's URI.
func (r *Registry) Push(reference, dir string) (uri string) {
	r.tb.Helper()
	return r.PushArgs(reference, dir, filesOf(r.tb, dir)...)
}

// PushArgs is [Registry.Push] with the caller's own arguments.
func (r *Registry) PushArgs(reference, dir string, args ...string) (uri string) {
	r.tb.Helper()
	cmd := exec.CommandContext(r.tb.Context(), Program(r.tb, "oras", "oras"),
		append([]string{"push", "--plain-http", "--username", User, "--password", Password, r.Host + "/" + reference}, args...)...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + r.tb.TempDir()}
	out, err := cmd.CombinedOutput()
	require.NoError(r.tb, err, string(out))
	return "oci://" + r.Host + "/" + reference
}

// PushLayer pushes an artifact of one layer, which unlike those of `oras push` needs no title, and returns its URI.
func (r *Registry) PushLayer(reference, content string, kind types.MediaType, annotations map[string]string) (uri string) {
	r.tb.Helper()
	artifact, err := mutate.Append(mutate.MediaType(empty.Image, types.OCIManifestSchema1), mutate.Addendum{Layer: static.NewLayer([]byte(content), kind), Annotations: annotations})
	require.NoError(r.tb, err)
	tag, err := name.NewTag(r.Host+"/"+reference, name.Insecure)
	require.NoError(r.tb, err)
	require.NoError(r.tb, remote.Write(tag, artifact, remote.WithAuth(&authn.Basic{Username: User, Password: Password}), remote.WithTransport(&http.Transport{})))
	return "oci://" + r.Host + "/" + reference
}

// DockerConfig returns the content of a pull Secret, or of Docker's config.json.
func (r *Registry) DockerConfig(password string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.Host, base64.StdEncoding.EncodeToString([]byte(User+":"+password)))
}
