package oms_test

import (
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// allocated returns how many bytes f allocates.
func allocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestASignatureInAnyEncodingVerifiesAndCanBeReplaced(t *testing.T) {
	m := newModel(t)
	for name, e := range encodings {
		m.Write("model.sig", encode(e, model.Read(t, m.Path("model.sig"))+"\r\n"))
		assert.NoError(t, verify(t, m, oms.Options{}), name)
		m.Sign()
	}
}

func TestAPayloadMayBeSpelledInAnyWayThatJSONAllows(t *testing.T) {
	m := model.Of(t, t.TempDir(), map[string]string{"??????~~~~~~": "its name puts / and + in the base64"})
	signature := model.Read(t, m.Path("model.sig"))
	payload := regexp.MustCompile(`"payload":"([^"]*)"`).FindStringSubmatch(signature)[1]
	require.Contains(t, payload, "/")
	require.Contains(t, payload, "+")
	escaped := strings.NewReplacer("/", `\/`, "+", `\u002B`, "=", `\u003d`, "C", `C\r\n`).Replace(payload)
	m.Write("model.sig", strings.Replace(signature, `"payload":"`+payload, "\"payload\"\t:\r\n  \""+escaped, 1))
	assert.NoError(t, verify(t, m, oms.Options{}))

	for _, bad := range []string{`\u0141`, `\q`, `\"`, "é", "*"} {
		m.Write("model.sig", strings.Replace(signature, payload, bad+payload[1:], 1))
		assert.ErrorContains(t, verify(t, m, oms.Options{}), "base64", bad)
	}
}

func TestUnsignedJunkInASignatureIsRefusedWithLittleMemory(t *testing.T) {
	m := newModel(t)
	signature, trust := model.Read(t, m.Path("model.sig")), trustOf(t, m.Key)
	const size = 16 << 20
	for after, junk := range map[string]string{`"payload":"`: "AAAA", `"mediaType":"`: "\xff", `"sig":"`: "AAAA", `"tlogEntries":[`: "{},"} {
		require.Contains(t, signature, after)
		m.Write("model.sig", strings.Replace(signature, after, after+strings.Repeat(junk, size/len(junk)), 1))
		assert.Less(t, allocated(func() {
			_, err := oms.Open(m.Dir, trust, oms.Options{})
			assert.ErrorIs(t, err, oms.ErrSignatureInvalid, after)
		}), size*3/2, after)
	}
}

func TestTheSizeLimitCountsTheCharactersOfUTF16(t *testing.T) {
	m := newModel(t)
	m.Write("model.sig", "\xff\xfe")
	for size, says := range map[int64]string{100 << 20: "1 MiB besides its payload", 130 << 20: "limit of 64 MiB"} {
		require.NoError(t, os.Truncate(m.Path("model.sig"), size))
		assert.ErrorContains(t, verify(t, m, oms.Options{}), says)
	}
}
