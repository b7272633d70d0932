package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

// sourceFlags say how to reach a model's source. Credentials come from where the source's own tools keep them.
type sourceFlags struct {
	insecure bool
	caBundle string
}

func (s *sourceFlags) add(flags *pflag.FlagSet) {
	flags.BoolVar(&s.insecure, "insecure", false, "allow plain http to the source")
	flags.StringVar(&s.caBundle, "ca-bundle", "", "also trust the authorities in this PEM `file` for the source's https")
}

func (s *sourceFlags) open(ctx context.Context, address string) (fetch.Source, error) {
	from, err := uri.Parse(address, s.insecure)
	if err != nil {
		return nil, err
	}
	opts := fetch.Options{Insecure: s.insecure}
	if s.caBundle != "" {
		opts.CABundle, err = readFlagFile("ca-bundle", s.caBundle, func(data []byte) ([]byte, error) { return data, fetch.CheckCABundle(data) })
		if err != nil {
			return nil, err
		}
	}
	return fetch.Open(ctx, from, opts)
}

// selectionFlags choose among a source's files.
type selectionFlags struct{ include, exclude []string }

func (s *selectionFlags) add(flags *pflag.FlagSet, when, verb string) {
	flags.StringArrayVar(&s.include, "include", nil, when+": "+verb+" only the files that match this `pattern`, such as '*.safetensors'; may be repeated")
	flags.StringArrayVar(&s.exclude, "exclude", nil, when+": leave out the files that match this `pattern`; may be repeated")
}

func (s *selectionFlags) areSet() bool { return len(s.include)+len(s.exclude) > 0 }

func (s *selectionFlags) read(warnings io.Writer) fetch.Selection {
	return fetch.Selection{Include: s.include, Exclude: s.exclude, Prefix: "--", Warn: func(warning string) { fmt.Fprintln(warnings, "warning:", warning) }}
}
