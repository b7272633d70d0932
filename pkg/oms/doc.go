// Package oms verifies and signs models in the OpenSSF Model Signing format,
// as the Python tool model_signing writes it.
//
// [Verify] and [Sign] handle a whole model in one call. A program that keeps
// watch over a model uses [Open], [Model.Walk] and [Model.Check] instead, so
// that it reads only the files that changed.
//
// Signatures made with an ECDSA key over whole files hashed with SHA-256 are
// supported. Any other kind is refused with [ErrUnsupported], by name. Nothing
// in this package uses the network.
package oms
