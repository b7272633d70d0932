package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"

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

// onServer gives a command kubectl's usual flags, and runs it on the ModelServer that its first argument names.
func onServer(cmd *cobra.Command, run func(s *session, args []string) error) *cobra.Command {
	flags := genericclioptions.NewConfigFlags(false)
	flags.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := connect(cmd.Context(), flags, kindPrefix.ReplaceAllString(args[0], ""))
		if err != nil {
			return err
		}
		return run(s, args[1:])
	}
	return cmd
}

func connect(ctx context.Context, flags *genericclioptions.ConfigFlags, name string) (*session, error) {
	log.SetLogger(logr.Discard())
	config, err := flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	namespace, _, err := flags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return nil, err
	}
	kinds := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(kinds), appsv1.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	s := &session{server: &v1alpha1.ModelServer{}}
	if s.client, err = client.New(config, client.Options{Scheme: kinds, FieldOwner: "kubectl-modelkeel"}); err != nil {
		return nil, err
	}
	err = s.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, s.server)
	if meta.IsNoMatchError(err) {
		return nil, errors.New("this cluster does not know the kind ModelServer; install the Modelkeel chart")
	}
	if err != nil {
		return nil, fmt.Errorf("in the namespace %q: %w", namespace, err)
	}
	return s, nil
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
