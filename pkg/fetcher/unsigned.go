package fetcher

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// fetchUnsigned goes by the list of files that the cache keeps, if the pin vouches for it. Otherwise it makes the list from the source.
// It returns the hash of the files' names with the model.
func (a *attempt) fetchUnsigned(ctx context.Context) (model *oms.Model, names string, err error) {
	opts := oms.Options{Digest: a.Model.Digest}
	kept := a.version.ReadMeta(a.SignatureName)
	if model, err := oms.OpenSignature(a.Model.Path, kept, oms.Pinned(a.Model.Names), opts); err == nil && a.isPinned {
		return model, a.Model.Names, a.fetchListed(ctx, model)
	}
	warn := func(warning string) { a.status.log.Warn(warning, "model", a.Model.Path) }
	files, err := fetch.Select(ctx, a.source, fetch.Selection{Include: a.Include, Exclude: a.Exclude, Prefix: "source.", Warn: warn})
	if err != nil {
		return nil, "", err
	}
	stamps := a.version.Record().Stamps
	guessed := fetch.FileList(files, func(name string) string { return stamps[name].Digest })
	names = guessed.Names()
	if a.isPinned && names != a.Model.Names {
		return nil, "", fmt.Errorf("%w (its files have other names)", errOtherModel)
	}
	keep := func(list oms.FileList) error {
		data, err := list.Marshal()
		if err != nil {
			return err
		}
		return a.version.WriteMeta(a.SignatureName, data)
	}
	// The digest tells whether the hashes of what is in the volume already are the right ones.
	if model, err := fetch.OpenList(a.Model.Path, guessed, opts); err == nil && opts.Digest != "" {
		if err := a.fetchListed(ctx, model); err != nil {
			return nil, "", err
		}
		return model, names, keep(guessed)
	}
	unsigned := fetch.Unsigned{Files: files, Accept: func(list oms.FileList) (err error) {
		if model, err = fetch.OpenList(a.Model.Path, list, a.digestOptions()); err != nil {
			return err
		}
		if err := a.checkPin(model); err != nil {
			return err
		}
		return keep(list)
	}}
	err = a.fetchFiles(ctx, fetch.Job{Unsigned: unsigned})
	return model, names, err
}

// fetchListed fetches a model whose hashes are known. Once it is pinned, a file that differs is not tampering: the source has moved on.
func (a *attempt) fetchListed(ctx context.Context, model *oms.Model) error {
	err := a.fetchFiles(ctx, fetch.Job{Model: model})
	if a.isPinned && errors.Is(err, oms.ErrTampered) {
		return fmt.Errorf("%w (%w)", errOtherModel, err)
	}
	return err
}
