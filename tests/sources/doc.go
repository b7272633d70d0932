// Package sources tests the plugin's `pull` and `sign URI` against a real S3 server, a real registry, and the stand-in for Hugging Face.
package sources
