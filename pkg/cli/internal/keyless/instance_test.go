package keyless

import (
	"testing"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASigningConfigNeedsAWitnessOfTheTimeAndNoMore(t *testing.T) {
	const service = `[{"url": "http://127.0.0.1:1", "majorApiVersion": 1, "validFor": {"start": "2020-01-01T00:00:00Z"}}]`
	for fields, works := range map[string]bool{`, "tsaUrls": ` + service: true, `, "rekorTlogUrls": ` + service: true, "": false} {
		config, err := ParseConfig([]byte(`{"mediaType": "application/vnd.dev.sigstore.signingconfig.v0.2+json", "caUrls": ` + service + fields + "}"))
		require.NoError(t, err)
		_, err = Instance{config, &root.TrustedRoot{}}.services(time.Now())
		assert.Equal(t, works, err == nil, "%s: %v", fields, err)
	}
}
