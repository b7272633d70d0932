package cli

import (
	"context"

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
