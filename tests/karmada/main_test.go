//go:build e2e

package karmada

import (
	"context"
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/repo"
)

var (
	helmPath   = flag.String("helm", "", "the path of helm")
	pluginPath = flag.String("plugin", "", "the path of kubectl-modelkeel")
	recordTo   = flag.String("record", "", "a folder to save bindings in, for tests/hub")
)

// cluster is the hub or a member.
type cluster struct {
	client.WithWatch
	name, kubeconfig string
}

var (
	// hubDir has the hub's files. tests/cluster/karmada describes it.
	hubDir                = os.Getenv("MODELKEEL_TEST_HUB")
	hub, member1, member2 cluster
	// listedNamespaces are in karmada.namespaces, and have not been used by a test.
	listedNamespaces = make(chan string, 18)
)

func TestMain(m *testing.M) {
	flag.Parse()
	if err := install(context.Background()); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

// install follows docs/guides/several-clusters.md.
func install(ctx context.Context) (err error) {
	if hubDir == "" {
		return errors.New("these tests run in the hub's network: use `make test-karmada`")
	}
	if hub, err = connect("hub", hubDir+"/kubeconfig"); err != nil {
		return err
	}
	if member1, err = connect("member1", hubDir+"/member1.kubeconfig"); err != nil {
		return err
	}
	if member2, err = connect("member2", hubDir+"/member2.kubeconfig"); err != nil {
		return err
	}
	var names []string
	for range cap(listedNamespaces) {
		name := "team-" + rand.String(5)
		if _, err := hub.run(ctx, "kubectl", "create", "namespace", name); err != nil {
			return err
		}
		names = append(names, name)
		listedNamespaces <- name
	}
	namespaces := "--set=karmada.namespaces={" + strings.Join(names, ",") + "}"
	if _, err := hub.run(ctx, *helmPath, "upgrade", "--install", "modelkeel", ".", "--namespace=karmada-system", "--set=karmada.apiServer=true", namespaces); err != nil {
		return err
	}
	if err := storeKubeconfig(ctx); err != nil {
		return err
	}
	_, err = member1.run(ctx, *helmPath, "upgrade", "modelkeel", ".", "--namespace=modelkeel", "--wait", "--timeout=3m", namespaces,
		"--set=karmada.hubController.enabled=true", "--set=karmada.hubController.kubeconfigSecret=karmada")
	return err
}

// storeKubeconfig gives member1 a Secret with a kubeconfig for the hub controller's ServiceAccount.
func storeKubeconfig(ctx context.Context) error {
	const script = `
kubectl apply --namespace karmada-system --filename - <<EOF
{"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token",
 "metadata": {"name": "modelkeel-hub-token", "annotations": {"kubernetes.io/service-account.name": "modelkeel-hub"}}}
EOF
kubectl wait --namespace karmada-system secret/modelkeel-hub-token --for 'jsonpath={.data.token}'`
	if _, err := hub.run(ctx, "sh", "-ec", script); err != nil {
		return err
	}
	encoded, err := hub.run(ctx, "kubectl", "get", "secret", "modelkeel-hub-token", "--namespace=karmada-system", "--output=jsonpath={.data.token}")
	if err != nil {
		return err
	}
	token, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return err
	}
	admin, err := hub.run(ctx, "kubectl", "config", "view", "--flatten")
	if err != nil {
		return err
	}
	config, err := clientcmd.Load([]byte(admin))
	if err != nil {
		return err
	}
	config.AuthInfos["admin"].Token = string(token)
	file := filepath.Join(hubDir, "controller.kubeconfig")
	if err := clientcmd.WriteToFile(*config, file); err != nil {
		return err
	}
	_, err = member1.run(ctx, "sh", "-ec", `kubectl create secret generic karmada --namespace modelkeel --from-file "kubeconfig=$0" --dry-run=client --output yaml |
		kubectl apply --filename -`, file)
	return err
}

func connect(name, kubeconfig string) (cluster, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return cluster{}, err
	}
	c, err := kube.NewClient(config)
	return cluster{WithWatch: c, name: name, kubeconfig: kubeconfig}, err
}

// run runs a program in the repository's root with the cluster's KUBECONFIG, and returns all that it printed.
func (c cluster) run(ctx context.Context, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = repo.Path("."), append(os.Environ(), "KUBECONFIG="+c.kubeconfig)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("on %s, %s: %w\n%s", c.name, cmd, err, out)
	}
	return string(out), err
}
