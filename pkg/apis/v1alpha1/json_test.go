package v1alpha1

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAZeroPortIsDropped(t *testing.T) {
	const kept = `{"port":8080,"args":["{\"port\":0}"],"containerPort":0}`
	assert.JSONEq(t, `[{}, {"a":1}, {"a":1}, {"a":1,"b":2}, `+kept+`]`,
		string(dropZeroPorts([]byte(`[{"port":0},{"port":0,"a":1},{"a":1,"port":0},{"a":1,"port":0,"b":2},`+kept+`]`))))
}
