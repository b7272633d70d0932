package cli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

type difference struct {
	From    int64    `json:"from"`
	To      int64    `json:"to"`
	Changes []change `json:"changes"`
}

type change struct {
	// Object is "Kind/name", "ConfigMap/name/key", or "served models".
	Object string `json:"object"`
	Diff   string `json:"diff"`
}

func (d difference) String() string {
	if len(d.Changes) == 0 {
		return fmt.Sprintf("revisions %d and %d have the same content", d.From, d.To)
	}
	var out strings.Builder
	for _, c := range d.Changes {
		out.WriteString(printers.EscapeTerminal(c.Diff))
	}
	return strings.TrimSuffix(out.String(), "\n")
}

func diffCommand(out *output) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff NAME [A B]",
		Short: "Show what changed between two revisions, by default the last two",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 && len(args) != 3 {
				return fmt.Errorf("diff takes %s, and either two revisions or none; got %q", serverArgument, args)
			}
			return nil
		},
	}
	return onServer(cmd, func(s *session, args []string) error {
		history, err := s.readHistory(cmd.Context())
		if err != nil {
			return err
		}
		pair, err := pickTwo(history, args)
		if err != nil {
			return err
		}
		var texts [2]map[string]string
		for i, revision := range pair {
			if texts[i], err = s.texts(cmd.Context(), revision); err != nil {
				return err
			}
			// A digest that is not pinned is in no manifest. A missing record is no change, so both revisions need one.
			if len(pair[0].Status.Models) > 0 && len(pair[1].Status.Models) > 0 {
				texts[i]["served models"] = servedText(revision.Status.Models)
			}
		}
		return out.print(cmd.OutOrStdout(), compare(pair[0].Spec.Revision, pair[1].Spec.Revision, texts[0], texts[1]))
	})
}

func pickTwo(history revision.History, numbers []string) (revision.History, error) {
	if len(numbers) == 0 {
		if len(history) < 2 {
			return nil, fmt.Errorf("diff needs two revisions, and only these exist: %v", history.Numbers())
		}
		return history[len(history)-2:], nil
	}
	var pair revision.History
	for _, text := range numbers {
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil || history.Find(number) == nil {
			return nil, fmt.Errorf("revision %q does not exist; these do: %v", text, history.Numbers())
		}
		pair = append(pair, history.Find(number))
	}
	return pair, nil
}

// texts returns a revision as a person would compare it: each object as YAML, and each key of
// its snapshots as a file. Snapshots go by their sources' names, and hashes are left out.
func (s *session) texts(ctx context.Context, r *revision.Revision) (map[string]string, error) {
	texts, sources := map[string]string{}, map[string]string{}
	for _, name := range r.ConfigMaps {
		var c corev1.ConfigMap
		if err := s.client.Get(ctx, client.ObjectKey{Namespace: s.server.Namespace, Name: name}, &c); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		source := c.Annotations[v1alpha1.AnnotationSnapshotOf]
		if source == "" {
			continue
		}
		sources[name] = source
		for key, value := range c.Data {
			texts["ConfigMap/"+source+"/"+key] = value
		}
		for key, value := range c.BinaryData {
			texts["ConfigMap/"+source+"/"+key] = fmt.Sprintf("%d bytes, sha256:%x", len(value), sha256.Sum256(value))
		}
	}
	phases, err := revision.DecodePhases(r.ModelServerRevision)
	if err != nil {
		return nil, err
	}
	for _, object := range manifest.All[manifest.Object](phases) {
		if w := workload.Of(object); w != nil {
			refdata.Rename(refdata.Of(&w.Template.Spec), sources)
			delete(w.Template.Annotations, v1alpha1.AnnotationTemplateHash)
			indentAgentConfig(&w.Template.Spec)
		}
		text, err := yaml.Marshal(object)
		if err != nil {
			return nil, err
		}
		texts[object.GetObjectKind().GroupVersionKind().Kind+"/"+object.GetName()] = strings.TrimSuffix(string(text), "\n")
	}
	return texts, nil
}

// indentAgentConfig puts each field of the agent's configuration, such as a model's path, on a line of its own.
func indentAgentConfig(pod *corev1.PodSpec) {
	env := podstate.Agent(pod).Env // The copy of the container shares this slice with the pod.
	for i := range env {
		var indented bytes.Buffer
		if env[i].Name == agentapi.EnvConfig && json.Indent(&indented, []byte(env[i].Value), "", "  ") == nil {
			env[i].Value = indented.String()
		}
	}
}

// servedText describes the model that a revision last served at each path.
func servedText(periods []v1alpha1.ServedModel) string {
	last := lastServed(periods)
	var lines []string
	for _, path := range slices.Sorted(maps.Keys(last)) {
		lines = append(lines, "path: "+oneLine(path), "  digest: "+oneLine(last[path].Digest), "  signer: "+oneLine(last[path].Signer))
	}
	return strings.Join(lines, "\n")
}

func compare(from, to int64, before, after map[string]string) difference {
	lines := func(texts map[string]string, name string) []string {
		if text, ok := texts[name]; ok {
			return difflib.SplitLines(text)
		}
		return nil
	}
	all := maps.Clone(before)
	maps.Copy(all, after)
	d := difference{From: from, To: to, Changes: []change{}}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		text, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{ // It writes to memory, which cannot fail.
			A: lines(before, name), FromFile: fmt.Sprintf("%s (revision %d)", name, from),
			B: lines(after, name), ToFile: fmt.Sprintf("%s (revision %d)", name, to),
			Context: 3,
		})
		if text != "" {
			d.Changes = append(d.Changes, change{Object: name, Diff: text})
		}
	}
	return d
}
