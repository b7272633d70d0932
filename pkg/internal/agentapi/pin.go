package agentapi

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// Pin is the model that an unsigned model's source, or a source without a digest, gave at its first fetch. Every later pod must have the same.
//
// A fetcher that has found no pin proposes one in its termination message, so the controller need not reach the pod.
// The controller stores the first proposal, and the agent lets no server start before then.
type Pin struct {
	Digest string
	// Version is the commit or the manifest's digest that the model came from. It is empty if the source has neither.
	Version string
	// Names is the hash of the files' names. Only an unsigned model has it, as a signature covers the names of any other.
	Names string
}

var pinPattern = regexp.MustCompile(`^(sha256:[0-9a-f]{64})(?: ([0-9a-f]{40,64}|sha256:[0-9a-f]{64}))?(?: names:([0-9a-f]{32}))?$`)

// String returns the content of a [Model.PinFile].
func (p Pin) String() string {
	text := strings.TrimSpace(p.Digest + " " + p.Version)
	if p.Names != "" {
		text += " names:" + p.Names
	}
	return text
}

// ParsePin is the reverse of [Pin.String].
func ParsePin(text string) (_ Pin, ok bool) {
	match := pinPattern.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return Pin{}, false
	}
	return Pin{Digest: match[1], Version: match[2], Names: match[3]}, true
}

// LoadPin returns the model's pin, if it has one yet.
func (m Model) LoadPin() (_ Pin, stored bool) {
	text, _ := os.ReadFile(m.PinFile) // The file is absent until the pin is stored.
	return ParsePin(string(text))
}

// PinnedTo returns the model with what its pin says of it.
func (m Model) PinnedTo(pin Pin) Model {
	m.Digest, m.Names = cmp.Or(strings.ToLower(m.Digest), pin.Digest), pin.Names
	return m
}

// Proposal returns the line of a termination message that proposes the pin under a name.
func (p Pin) Proposal(name string) string { return fmt.Sprintf("%s=%s\n", name, p) }

// ParseProposals returns the pins that a termination message proposes, by name.
func ParseProposals(message string) map[string]Pin {
	pins := map[string]Pin{}
	for line := range strings.Lines(message) {
		name, text, _ := strings.Cut(line, "=")
		if pin, ok := ParsePin(text); ok && strings.HasSuffix(line, "\n") {
			pins[name] = pin
		}
	}
	return pins
}
