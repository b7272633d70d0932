package refdata_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

func TestAPodIsNudgedAtOnceAndWhenTheChangeHasSettled(t *testing.T) {
	changed := time.Now()
	for name, c := range map[string]struct {
		last, now, wait time.Duration
		due             bool
	}{
		"at once":                  {last: -time.Hour, now: 0, due: true, wait: 2 * time.Second},
		"not in between":           {last: 0, now: time.Second, wait: time.Second},
		"a second time":            {last: 0, now: 2 * time.Second, due: true},
		"no third time":            {last: 2 * time.Second, now: time.Hour},
		"once after an outage":     {last: -time.Hour, now: time.Hour, due: true},
		"not if it is newer":       {last: time.Minute, now: time.Hour},
		"not for a time yet to be": {last: -time.Hour, now: -time.Minute, wait: 62 * time.Second},
	} {
		due, wait := refdata.RefreshDue(changed, changed.Add(c.last), changed.Add(c.now))
		assert.Equal(t, []any{c.due, c.wait}, []any{due, wait}, name)
	}
}
