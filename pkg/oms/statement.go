package oms

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

const (
	statementType       = "https://in-toto.io/Statement/v1"
	predicateType       = "https://model_signing/signature/v1.0"
	legacyPredicateType = "https://model_signing/Digests/v0.1"
	methodFiles         = "files"
	hashSHA256          = "sha256"

	maxResources = 200_000
)

// statement is the in-toto statement that an envelope carries.
type statement struct {
	Type          string    `json:"_type"`
	Subject       []subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     predicate `json:"predicate"`
}

type subject struct {
	Name   string `json:"name"`
	Digest struct {
		SHA256 string `json:"sha256"`
	} `json:"digest"`
}

type predicate struct {
	Resources     []resource    `json:"resources"`
	Serialization serialization `json:"serialization"`
}

type resource struct {
	Name      string `json:"name"`
	Digest    string `json:"digest"`
	Algorithm string `json:"algorithm"`
}

type serialization struct {
	Method        string   `json:"method"`
	AllowSymlinks bool     `json:"allow_symlinks"`
	HashType      string   `json:"hash_type"`
	IgnorePaths   []string `json:"ignore_paths"`
}

// manifest is a statement that has been found sound.
type manifest struct {
	serialization
	// digest is the model's, as "sha256:<hex>".
	digest string
	// files maps each signed name to its digest in lower-case hex.
	files map[string]string
	// folders holds every folder that a signed file lies below.
	folders map[string]bool
}

func parseStatement(payload []byte) (*manifest, error) {
	var s statement
	if err := json.Unmarshal(payload, &s); err != nil {
		return nil, fmt.Errorf("holds a malformed statement: %w", err)
	}
	if err := s.checkKind(); err != nil {
		return nil, err
	}
	m, err := newManifest(s.Predicate)
	if err != nil {
		return nil, err
	}
	if len(s.Subject) != 1 {
		return nil, fmt.Errorf("has %d subjects; it needs one", len(s.Subject))
	}
	if !strings.EqualFold(m.digest, "sha256:"+s.Subject[0].Digest.SHA256) {
		return nil, errors.New("has a model digest that does not match the files that it lists")
	}
	return m, nil
}

func (s *statement) checkKind() error {
	switch how := s.Predicate.Serialization; {
	case s.Type != statementType:
		return fmt.Errorf("holds a statement of the unknown type %.80q", s.Type)
	case s.PredicateType == legacyPredicateType:
		return unsupported("is in the legacy format of model_signing 0.2")
	case s.PredicateType != predicateType:
		return fmt.Errorf("is not a model signature: its predicate type is %.80q", s.PredicateType)
	case how.Method != methodFiles:
		return unsupported(fmt.Sprintf("uses the method %.40q", how.Method))
	case how.HashType != hashSHA256:
		return unsupported(fmt.Sprintf("uses the hash %.40q", how.HashType))
	}
	return nil
}

func newManifest(p predicate) (*manifest, error) {
	if len(p.Resources) == 0 {
		return nil, errors.New("lists no files")
	}
	if len(p.Resources) > maxResources {
		return nil, fmt.Errorf("lists %d files; the limit is %d", len(p.Resources), maxResources)
	}
	m := &manifest{
		serialization: p.Serialization,
		files:         make(map[string]string, len(p.Resources)),
		folders:       map[string]bool{},
	}
	// The model digest follows the listed order: signers do not agree on a sort order.
	model := sha256.New()
	for _, r := range p.Resources {
		raw, err := hex.DecodeString(r.Digest)
		switch {
		case !fs.ValidPath(r.Name), r.Name == "." && len(p.Resources) > 1:
			return nil, fmt.Errorf("lists %.200q, which is not a path inside the model", r.Name)
		case m.files[r.Name] != "":
			return nil, fmt.Errorf("lists %.200q twice", r.Name)
		case r.Algorithm != hashSHA256:
			return nil, unsupported(fmt.Sprintf("uses the hash %.40q for %.200q", r.Algorithm, r.Name))
		case err != nil, len(raw) != sha256.Size:
			return nil, fmt.Errorf("has a malformed digest for %.200q", r.Name)
		}
		model.Write(raw)
		m.files[r.Name] = strings.ToLower(r.Digest)
		for dir := path.Dir(r.Name); dir != "." && !m.folders[dir]; dir = path.Dir(dir) {
			m.folders[dir] = true
		}
	}
	m.digest = "sha256:" + hex.EncodeToString(model.Sum(nil))
	return m, nil
}
