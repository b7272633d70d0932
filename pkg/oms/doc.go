// Package oms verifies and signs models in the OpenSSF Model Signing format,
// as the Python tool model_signing writes it from version 0.2 on.
//
// [Sign], [Verify] and [VerifyAll] handle a whole model in one call. A program
// that watches a model uses [Open], [Model.Walk] and [Model.Check] instead, so
// that it reads only the files that changed. For a model that is not on disk, there are
// [OpenSignature], [Model.CheckStream] and [SignStreams].
//
// A [Trust] says whose signatures count: see [PublicKeys], [CertificateAuthority]
// and [Keyless]. Files may be hashed whole or in shards, with any [Hash].
// Nothing in this package uses the network.
package oms
