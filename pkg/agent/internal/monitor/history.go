package monitor

import (
	"slices"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// maxLoaded is how many signed models a pod may have had at one path. With so many, it is replaced.
const maxLoaded = 16

// history is what the pod's verdict depends on, besides the latest checks. It outlives the agent's container.
type history struct {
	// Retire, FailedAt and PassedAt are as in [agentapi.Verdict].
	Retire             string
	FailedAt, PassedAt int64
	// Models are in the order of the spec.
	Models []modelHistory
}

type modelHistory struct {
	// Loaded has every model that has verified at the path.
	Loaded []agentapi.SignedModel
	// Stamps is from the last check that passed. See [checkResult].
	Stamps string
	// HasFormerFiles is true while the agent watches files that have left the model.
	HasFormerFiles bool
}

// clone may share the Loaded slices, since those are never changed in place.
func (h *history) clone() history {
	c := *h
	c.Models = slices.Clone(h.Models)
	return c
}

// retire keeps the first reason, so that the message holds still.
func (h *history) retire(why string) {
	if h.Retire == "" {
		h.Retire = why
	}
}

func (h *history) recordOutcome(o outcome, now time.Time) {
	switch failing := h.FailedAt != 0 && h.PassedAt == 0; {
	case o == failed && !failing:
		h.FailedAt, h.PassedAt = now.Unix(), 0
	case o == passed && failing:
		h.PassedAt = now.Unix()
	}
}

// recordLoaded takes in a verdict on files that the server may load.
func (h *history) recordLoaded(model int, v agentapi.ModelVerdict) {
	loaded, signed := &h.Models[model].Loaded, agentapi.SignedModel{Digest: v.Digest, Signer: v.Signer}
	if v.Digest == "" || slices.Contains(*loaded, signed) || len(*loaded) == maxLoaded {
		return
	}
	*loaded = append(slices.Clip(*loaded), signed)
	if len(*loaded) == maxLoaded {
		h.retire("its server may have loaded so many versions of a model that the agent can list no more")
	}
}

// earlier returns the models that the server may have loaded, other than the one in a verdict.
func (h *history) earlier(model int, v agentapi.ModelVerdict) (earlier []agentapi.SignedModel) {
	for _, signed := range h.Models[model].Loaded {
		if signed.Digest != v.Digest || signed.Signer != v.Signer {
			earlier = append(earlier, signed)
		}
	}
	return earlier
}
