package hack_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/repo"
)

const ours = "github.com/modelkeel/modelkeel/"

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir = repo.Path(".")
	out, err := cmd.Output()
	require.NoError(t, err)
	return strings.Fields(string(out))
}

// links reports whether a list of packages has one at or below a path.
func links(packages []string, path string) bool {
	return slices.ContainsFunc(packages, func(p string) bool { return strings.HasPrefix(p+"/", path+"/") })
}

func TestEachProgramLinksOnlyWhatItNeeds(t *testing.T) {
	const (
		kubernetes = "k8s.io/apimachinery"
		manager    = "sigs.k8s.io/controller-runtime/pkg/manager"
		aws        = "github.com/aws"
		azure      = "github.com/Azure/azure-sdk-for-go"
		google     = "google.golang.org/api"
		googleAuth = "cloud.google.com/go"
		kms        = "github.com/sigstore/sigstore/pkg/signature/kms"
		keyless    = "github.com/sigstore/sigstore-go/pkg/sign"
		downloads  = ours + "pkg/internal/source/fetch"
	)
	// Each path is linked by some program, so a path that has been renamed fails the test.
	linkedBy := map[string][]string{
		kubernetes:              {"controller", "kubectl-modelkeel", "router"},
		manager:                 {"controller"},
		aws:                     {"fetcher", "kubectl-modelkeel"},
		azure:                   {"fetcher", "kubectl-modelkeel"},
		google:                  {"fetcher", "kubectl-modelkeel"},
		googleAuth:              {"fetcher", "kubectl-modelkeel"},
		kms:                     {"kubectl-modelkeel"},
		keyless:                 {"kubectl-modelkeel"},
		downloads:               {"fetcher", "kubectl-modelkeel"},
		ours + "pkg/agent":      {"agent"},
		ours + "pkg/fetcher":    {"fetcher"},
		ours + "pkg/controller": {"controller"},
		ours + "pkg/router":     {"router"},
		ours + "pkg/cli":        {"kubectl-modelkeel"},
	}
	users := map[string]int{}
	for _, program := range []string{"agent", "controller", "fetcher", "kubectl-modelkeel", "router"} {
		packages := goList(t, "-deps", "./cmd/"+program)
		for path, programs := range linkedBy {
			assert.Equal(t, slices.Contains(programs, program), links(packages, path), "whether %s links %s", program, path)
		}
		assert.False(t, links(packages, ours+"internal/test"), "%s links a test's code", program)
		for _, p := range packages {
			users[p]++
		}
	}
	for _, shared := range goList(t, "./pkg/internal/...") {
		if !strings.HasSuffix(shared, "test") {
			assert.Greater(t, users[shared], 1, "%s belongs in the folder of the one program that uses it", shared)
		}
	}
}
