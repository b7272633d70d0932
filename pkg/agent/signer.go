package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// signer is whose signature a model needs: one from the pod's spec, or a named one from a
// file that the kubelet keeps up to date. That file is on the node, so looking at it never hangs.
type signer struct {
	own        agentapi.Signer
	name, file string
}

func newSigner(model agentapi.Model, dir string) signer {
	if model.SignerName == "" {
		return signer{own: model.Signer}
	}
	return signer{name: model.SignerName, file: filepath.Join(dir, model.SignerName)}
}

func (s signer) String() string {
	if s.name == "" {
		return "the holder of signer." + s.own.Field()
	}
	return fmt.Sprintf("the signer %q", s.name)
}

// version changes when the signer may have.
func (s signer) version() stamp {
	if s.name == "" {
		return stamp{}
	}
	return stampOf(os.Stat(s.file))
}

// signerError says that there is no signer to judge a signature by.
type signerError struct{ error }

func (s signer) trust() (oms.Trust, error) {
	var err error
	if s.name != "" {
		var data []byte
		if data, err = os.ReadFile(s.file); errors.Is(err, fs.ErrNotExist) {
			// The kubelet deletes the folder that an update has replaced, which may be in the midst of this read.
			data, err = os.ReadFile(s.file)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil, signerError{fmt.Errorf("%s is not trusted: it was withdrawn, or never defined", s)}
		}
		if err == nil {
			err = json.Unmarshal(data, &s.own)
		}
	}
	var trust oms.Trust
	if err == nil {
		trust, err = s.own.Trust()
	}
	if err != nil {
		return nil, signerError{fmt.Errorf("%s cannot be used: %w", s, err)}
	}
	return trust, nil
}
