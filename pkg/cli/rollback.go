package cli

import (
	"crypto/rand"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

type rollbackResult struct {
	Name string `json:"name"`
	From int64  `json:"from"`
	To   int64  `json:"to"`
}

func (r rollbackResult) String() string {
	return fmt.Sprintf("modelserver/%s is going back from revision %d to %d", r.Name, r.From, r.To)
}

func rollbackCommand(out *output) *cobra.Command {
	var to int64
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "rollback NAME",
		Short: "Go back to an earlier revision, until the spec or its ConfigMaps change",
		Args:  oneArgument(serverArgument),
	}
	cmd.Flags().Int64Var(&to, "to", 0, "the revision to go back to (default: the newest earlier one that succeeded)")
	cmd.Flags().DurationVar(&timeout, "wait", 30*time.Second, "how long to wait for the controller to accept or refuse the rollback; 0 does not wait")
	return onServer(cmd, func(s *session, _ []string) error {
		history, err := s.readHistory(cmd.Context())
		if err != nil {
			return err
		}
		if len(history) == 0 {
			return negativeResult{fmt.Errorf("modelserver/%s has no revisions", s.server.Name)}
		}
		request := revision.Request{To: to, Latest: max(s.server.Status.LatestRevision, history.Newest().Spec.Revision)}
		if !cmd.Flags().Changed("to") {
			if held := s.server.Status.Rollback; held != nil {
				return negativeResult{fmt.Errorf("a rollback to revision %d holds already; choose one of %v with --to", held.To, history.Numbers())}
			}
			if request.To = history[:len(history)-1].LastSuccess(); request.To == 0 {
				return negativeResult{fmt.Errorf("no earlier revision has succeeded; choose one of %v with --to", history.Numbers())}
			}
		}
		if err := request.Check(history.Numbers()); err != nil {
			return negativeResult{err}
		}
		annotation := revision.UnlikeLeftover(history.Newest(), v1alpha1.AnnotationRollbackTo, request.String(), rand.Text())
		if err := s.requestRollback(cmd.Context(), annotation, history.Find(request.To).ModelServerRevision, request.Latest, timeout); err != nil {
			return err
		}
		return out.print(cmd.OutOrStdout(), rollbackResult{s.server.Name, request.Latest, request.To})
	})
}
