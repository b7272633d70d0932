package oms

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	statementType = "https://in-toto.io/Statement/v1"
	// PredicateType tells a model's signature from other in-toto statements.
	PredicateType = "https://model_signing/signature/v1.0"
	methodFiles   = "files"
	methodShards  = "shards"
)

// statement is the in-toto statement that an envelope carries.
type statement struct {
	Type          string            `json:"_type"`
	Subject       longList[subject] `json:"subject"`
	PredicateType string            `json:"predicateType"`
	Predicate     predicate         `json:"predicate"`
}

type subject struct {
	Name   string `json:"name"`
	Digest struct {
		SHA256 string `json:"sha256"`
	} `json:"digest"`
	Annotations struct {
		Algorithm string `json:"actual_hash_algorithm"`
	} `json:"annotations,omitzero"`
}

type predicate struct {
	Resources     longList[resource] `json:"resources"`
	Serialization serialization      `json:"serialization"`
}

type resource struct {
	Name      string `json:"name"`
	Digest    string `json:"digest"`
	Algorithm string `json:"algorithm"`
}

type serialization struct {
	Method        string           `json:"method"`
	AllowSymlinks bool             `json:"allow_symlinks"`
	HashType      string           `json:"hash_type"`
	IgnorePaths   longList[string] `json:"ignore_paths"`
	// ShardSize is a float because the Python tool writes it as one. Verification uses the shards' names instead.
	ShardSize float64 `json:"shard_size,omitempty"`
}

func decodeStatement(payload []byte) (*statement, error) {
	// The JSON decoder would replace each invalid byte with three others.
	if !utf8.Valid(payload) {
		return nil, errors.New("it is not UTF-8")
	}
	var s statement
	return &s, json.Unmarshal(payload, &s)
}

// parseStatement checks a statement whose signature has been accepted.
func parseStatement(payload []byte) (*manifest, error) {
	s, err := decodeStatement(payload)
	if err != nil {
		return nil, fmt.Errorf("holds a malformed statement: %.200w", err)
	}
	switch {
	case s.Type != statementType:
		return nil, fmt.Errorf("holds a statement of the unknown type %.80q", s.Type)
	case s.PredicateType == legacyPredicateType:
		return newManifest(s.legacyPredicate())
	case s.PredicateType != PredicateType:
		return nil, fmt.Errorf("is not a model signature: its predicate type is %.80q", s.PredicateType)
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
