package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

const serverArgument = "the ModelServer's name"

// kindPrefix lets a name be given as kubectl prints it.
var kindPrefix = regexp.MustCompile(`^(msrv|modelservers?(\.modelkeel\.dev)?)/`)

// session is the ModelServer that a command acts on, with a client for its cluster.
type session struct {
	client client.Client
	server *v1alpha1.ModelServer
}

// scope is the ModelServers that a command acts on, with a client for their cluster.
type scope struct {
	client client.Client
	// namespace is empty for all namespaces, and name is empty for all servers.
	namespace, name string
}

// onServer gives a command kubectl's usual flags, and runs it on the ModelServer that its first argument names.
func onServer(cmd *cobra.Command, run func(s *session, args []string) error) *cobra.Command {
	flags := genericclioptions.NewConfigFlags(false)
	flags.AddFlags(cmd.Flags())
	cmd.ValidArgsFunction = completeServer(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := connect(flags, args)
		if err != nil {
			return err
		}
		server, err := s.getServer(cmd.Context())
		if err != nil {
			return err
		}
		return run(&session{client: s.client, server: server}, args[1:])
	}
	return cmd
}

// onScope is [onServer] for a command whose argument is optional. Without it, the command acts on a namespace, or on all of them.
func onScope(cmd *cobra.Command, run func(s scope) error) *cobra.Command {
	flags := genericclioptions.NewConfigFlags(false)
	flags.AddFlags(cmd.Flags())
	cmd.ValidArgsFunction = completeServer(flags)
	allNamespaces := cmd.Flags().BoolP("all-namespaces", "A", false, "list the servers of all namespaces")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > 1 || len(args) == 1 && kindPrefix.ReplaceAllString(args[0], "") == "":
			return fmt.Errorf("%s takes one argument, %s, or none; got %q", cmd.Name(), serverArgument, args)
		case len(args) == 1 && *allNamespaces:
			return errors.New("give either a name or --all-namespaces, not both")
		}
		return nil
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		s, err := connect(flags, args)
		if err != nil {
			return err
		}
		if *allNamespaces {
			s.namespace = metav1.NamespaceAll
		}
		return run(s)
	}
	return cmd
}

// completeServer completes a command's first argument with the names of the namespace's servers.
func completeServer(flags *genericclioptions.ConfigFlags) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		s, err := connect(flags, nil)
		if err != nil || len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		servers, _ := s.listServers(cmd.Context()) // A completion has no place for an error.
		for _, server := range servers {
			if strings.HasPrefix(server.Name, typed) {
				names = append(names, server.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// connect returns the scope of the flags' namespace and of the first argument, if there is one.
func connect(flags *genericclioptions.ConfigFlags, args []string) (s scope, err error) {
	log.SetLogger(logr.Discard())
	if len(args) > 0 {
		s.name = kindPrefix.ReplaceAllString(args[0], "")
	}
	config, err := flags.ToRESTConfig()
	if err != nil {
		return s, err
	}
	if s.namespace, _, err = flags.ToRawKubeConfigLoader().Namespace(); err != nil {
		return s, err
	}
	kinds := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(kinds), appsv1.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return s, err
	}
	s.client, err = client.New(config, client.Options{Scheme: kinds, FieldOwner: "kubectl-modelkeel"})
	return s, err
}

// where names the scope's namespace in a sentence.
func (s scope) where() string {
	if s.namespace == metav1.NamespaceAll {
		return "in the cluster"
	}
	return fmt.Sprintf("in the namespace %q", s.namespace)
}

func (s scope) getServer(ctx context.Context) (*v1alpha1.ModelServer, error) {
	server := &v1alpha1.ModelServer{}
	return server, s.explain(s.client.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: s.name}, server))
}

// listServers makes one request, however many servers there are. The API server sorts them by namespace and name.
func (s scope) listServers(ctx context.Context) ([]v1alpha1.ModelServer, error) {
	if s.name != "" {
		server, err := s.getServer(ctx)
		return []v1alpha1.ModelServer{*server}, err
	}
	var list v1alpha1.ModelServerList
	err := s.client.List(ctx, &list, client.InNamespace(s.namespace))
	return list.Items, s.explain(err)
}

// explain adds to an error from reading ModelServers where they were looked for.
func (s scope) explain(err error) error {
	switch {
	case meta.IsNoMatchError(err):
		return errors.New("this cluster does not know the kind ModelServer; install the Modelkeel chart")
	case err != nil:
		return fmt.Errorf("%s: %w", s.where(), err)
	}
	return nil
}

// annotate sets one annotation, and changes nothing else.
func (s *session) annotate(ctx context.Context, key, value string) error {
	before := s.server.DeepCopy()
	metav1.SetMetaDataAnnotation(&s.server.ObjectMeta, key, value)
	return s.client.Patch(ctx, s.server, client.MergeFrom(before))
}

// removeAnnotation removes one annotation, if it is there.
func (s *session) removeAnnotation(ctx context.Context, key string) error {
	if !metav1.HasAnnotation(s.server.ObjectMeta, key) {
		return nil
	}
	// client.MergeFrom would remove the whole map with its last key, and so one that was added meanwhile.
	return s.client.Patch(ctx, s.server, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"annotations": {%q: null}}}`, key)))
}
