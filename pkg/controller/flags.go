package controller

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/karmadahub"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/addon"
)

type options struct {
	kubeconfig, metricsAddress, healthAddress string
	leaderElect                               bool
	logs                                      slog.Handler

	servers     modelserver.Options
	autoscaling autoscaler.Options

	// onHub runs the hub controller in place of the others.
	onHub bool
	hub   karmadahub.Options
}

func parseFlags(args []string) (options, error) {
	var opts options
	flags := flag.NewFlagSet("controller", flag.ContinueOnError)
	flags.StringVar(&opts.servers.AgentImage, "agent-image", "", "image of the agent (required, except with --hub)")
	flags.StringVar(&opts.kubeconfig, "kubeconfig", "", "kubeconfig to use in place of the pod's service account")
	flags.BoolVar(&opts.servers.RolloutOnUpgrade, "agent-rollout-on-upgrade", false, "restart pods whose agent has another image")
	flags.BoolVar(&opts.servers.Limits.ImportsEnabled, "imports", false, "copy Secrets and ConfigMaps that other namespaces share")
	flags.Int64Var(&opts.servers.Limits.MaxBytes, "referenced-data-max-bytes", 4<<20, "the most that the copies for one revision may hold")
	addons := flags.String("addons", "", "YAML file that defines the add-ons")
	flags.StringVar(&opts.servers.Namespace, "namespace", "", "the controller's own namespace")
	flags.StringVar(&opts.servers.Signers, "signers", "", "ConfigMap in that namespace that holds the named signers")
	flags.BoolVar(&opts.autoscaling.Enabled, "autoscaler", true, "act on Autoscalers")
	flags.Func("autoscaler-target", "a kind that may be scaled, as Kind.group=resource; repeatable", opts.autoscaling.Kinds.Add)
	flags.Func("autoscaler-allowed-url", "a URL at or below which webhooks may be called; repeatable", opts.autoscaling.Allowed.Add)
	flags.BoolVar(&opts.onHub, "hub", false, "run only the hub controller, against the Karmada API server of --kubeconfig")
	flags.Func("hub-namespace", "a namespace of the hub whose Secrets may be read; repeatable", func(name string) error {
		if faults := validation.IsDNS1123Label(name); len(faults) > 0 {
			return errors.New(faults[0])
		}
		opts.hub.Namespaces = append(opts.hub.Namespaces, name)
		return nil
	})
	flags.BoolVar(&opts.leaderElect, "leader-elect", false, "act only while holding the lease, which is in --namespace or on the hub")
	flags.StringVar(&opts.metricsAddress, "metrics-bind-address", ":8080", "address of /metrics; 0 turns it off")
	flags.StringVar(&opts.healthAddress, "health-probe-bind-address", ":8081", "address of /healthz and /readyz; 0 turns them off")
	var level slog.LevelVar
	flags.TextVar(&level, "log-level", &level, "debug, info, warn or error")
	format := flags.String("log-format", "json", "json or text")
	switch err := flags.Parse(args); {
	case err != nil:
		return opts, err
	case flags.NArg() > 0:
		return opts, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case opts.onHub && opts.kubeconfig == "":
		return opts, errors.New("--hub needs the hub's --kubeconfig")
	case !opts.onHub && opts.servers.AgentImage == "":
		return opts, errors.New("--agent-image is required")
	}
	switch logOptions := (&slog.HandlerOptions{Level: &level}); *format {
	case "json":
		opts.logs = slog.NewJSONHandler(os.Stderr, logOptions)
	case "text":
		opts.logs = slog.NewTextHandler(os.Stderr, logOptions)
	default:
		return opts, fmt.Errorf("--log-format is json or text, not %q", *format)
	}
	var err error
	opts.servers.Catalog, err = readCatalog(*addons)
	return opts, err
}

func readCatalog(path string) (addon.Catalog, error) {
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--addons: %w", err)
	}
	var catalog addon.Catalog
	if err := yaml.UnmarshalStrict(data, &catalog); err != nil {
		return nil, fmt.Errorf("--addons %q: %w", path, err)
	}
	return catalog, nil
}
