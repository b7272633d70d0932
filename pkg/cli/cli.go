// Package cli is the kubectl plugin, `kubectl modelkeel`.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/modelkeel/modelkeel/pkg/internal/version"
)

const (
	exitFine        = 0
	exitNo          = 1
	exitCouldNotRun = 2
)

// negativeResult is a command's answer when it ran well and the answer is no.
type negativeResult struct{ error }

func (e negativeResult) Unwrap() error { return e.error }

// Run runs the plugin with the arguments after the program's name. It returns
// the exit code: 0 is fine, 1 means that the answer is no, 2 that it could not run.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "kubectl-modelkeel",
		Short:         "Work with signed models and the ModelServers that serve them",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl modelkeel"},
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
		// kubectl's own script completes a plugin, through kubectl_complete-modelkeel.
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	// model_signing spells its flags with underscores.
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	out := &output{}
	root.PersistentFlags().VarP(out, "output", "o", "print the result as json or yaml")
	root.AddCommand(
		keygenCommand(out), publicKeyCommand(out), signCommand(out), verifyCommand(out), pullCommand(out),
		historyCommand(out), diffCommand(out), rollbackCommand(out), restartCommand(out), refetchCommand(out), promoteCommand(out),
		whyCommand(out), modelsCommand(out), probeCommand(out),
	)
	root.SetArgs(append([]string{}, args...)) // With nil, cobra would read os.Args.
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	if err == nil {
		return exitFine
	}
	if !errors.Is(err, errNotReady) {
		fmt.Fprintln(stderr, "error:", err)
	}
	if errors.As(err, new(negativeResult)) {
		return exitNo
	}
	return exitCouldNotRun
}

// oneArgument is cobra.ExactArgs(1) with a message that says what is wanted.
func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("%s takes one argument, %s; got %q", cmd.Name(), what, args)
		}
		return nil
	}
}
