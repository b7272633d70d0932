// Package controller runs the controller: its flags, its manager and its cache.
// The reconcilers of ModelServers, of Autoscalers and of a Karmada hub are in the packages below it.
package controller

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/karmadahub"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver"
	"github.com/modelkeel/modelkeel/pkg/internal/karmada"
	"github.com/modelkeel/modelkeel/pkg/internal/version"
)

// leaseName is the same for every release, so that two in one namespace cannot both lead.
const leaseName = "modelkeel"

const stopTimeout = 10 * time.Second

// Run runs the controller until ctx ends. It takes the arguments after the program's name.
func Run(ctx context.Context, args []string) error {
	opts, err := parseFlags(args)
	if errors.Is(err, flag.ErrHelp) {
		return nil
	}
	if err != nil {
		return err
	}
	logger := logr.FromSlogHandler(opts.logs)
	log.SetLogger(logger)
	klog.SetLogger(logger)

	setUp := setUpForCluster
	if opts.onHub {
		setUp = setUpForHub
	}
	mgr, err := setUp(ctx, opts)
	if err != nil {
		return err
	}
	logger.Info("starting", "version", version.Version)
	stopped := make(chan error, 2)
	go func() { stopped <- mgr.Start(ctx) }()
	// A manager that is stopped before its caches have synced never returns.
	defer context.AfterFunc(ctx, func() {
		<-time.After(stopTimeout)
		stopped <- fmt.Errorf("gave up on an orderly stop after %v", stopTimeout)
	})()
	return <-stopped
}

// setUpForCluster returns a manager that runs the ModelServers and Autoscalers of its own cluster.
func setUpForCluster(ctx context.Context, opts options) (manager.Manager, error) {
	// This never falls back to $KUBECONFIG or ~/.kube/config.
	api, err := clientcmd.BuildConfigFromFlags("", opts.kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("outside a pod, give a working --kubeconfig: %w", err)
	}
	cacheOptions, err := cacheOnlyOurs()
	if err != nil {
		return nil, err
	}
	leaseKey := client.ObjectKey{Namespace: opts.servers.Namespace, Name: leaseName}
	mgr, err := newManager(api, opts, cacheOptions, leaseKey)
	if err != nil {
		return nil, err
	}
	var lease coordinationv1.Lease
	if mgr.GetAPIReader().Get(ctx, leaseKey, &lease) == nil && lease.Spec.RenewTime != nil {
		opts.servers.LastLed = lease.Spec.RenewTime.Time
	}
	if err := modelserver.Setup(ctx, mgr, opts.servers); err != nil {
		return nil, err
	}
	return mgr, autoscaler.Setup(ctx, mgr, opts.autoscaling)
}

// setUpForHub returns a manager that writes the statuses of a Karmada hub's ModelServers.
func setUpForHub(ctx context.Context, opts options) (manager.Manager, error) {
	api, err := karmadahub.Connect(ctx, opts.kubeconfig, opts.hub)
	if err != nil {
		return nil, err
	}
	mgr, err := newManager(api, opts, newCacheOptions(opts.hub.CacheByObject(keepOnlyVersion)), client.ObjectKey{Namespace: karmadahub.LeaseNamespace, Name: karmadahub.LeaseName})
	if err != nil {
		return nil, err
	}
	return mgr, karmadahub.Setup(mgr, opts.hub)
}

func newManager(api *rest.Config, opts options, cacheOptions cache.Options, lease client.ObjectKey) (manager.Manager, error) {
	api.QPS = -1 // The API server's priority and fairness does that better.
	api.UserAgent = "modelkeel/" + version.Version

	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds), karmada.AddToScheme(kinds), lwsv1.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	mgr, err := manager.New(api, manager.Options{
		Scheme:                        kinds,
		Cache:                         cacheOptions,
		Client:                        client.Options{FieldOwner: kube.FieldOwner},
		Metrics:                       metrics.Options{BindAddress: opts.metricsAddress},
		HealthProbeBindAddress:        opts.healthAddress,
		LeaderElection:                opts.leaderElect,
		LeaderElectionNamespace:       lease.Namespace,
		LeaderElectionID:              lease.Name,
		LeaderElectionReleaseOnCancel: true,
		// Run may be called again in the same process.
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	synced := func(r *http.Request) error {
		if !mgr.GetCache().WaitForCacheSync(r.Context()) {
			return errors.New("the caches have not synced")
		}
		return nil
	}
	return mgr, errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("caches", synced))
}
