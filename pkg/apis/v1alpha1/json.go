package v1alpha1

import (
	"encoding/json"
	"regexp"
)

// MarshalJSON leaves out a probe's port that is not set. Kubernetes' own types would write it as 0, which the schema refuses.
func (s ModelServerSpec) MarshalJSON() ([]byte, error) {
	type plain ModelServerSpec
	data, err := json.Marshal(plain(s))
	return dropZeroPorts(data), err
}

// zeroPort can only match a field: inside a string, its quotes would be escaped.
var zeroPort = regexp.MustCompile(`([{,])"port":0([,}])`)

// dropZeroPorts removes each `"port":0` from JSON that encoding/json has written.
func dropZeroPorts(data []byte) []byte {
	return zeroPort.ReplaceAllFunc(data, func(match []byte) []byte {
		before, after := match[0], match[len(match)-1]
		switch {
		case before == '{' && after == '}':
			return []byte("{}")
		case before == '{':
			return []byte{before}
		}
		return []byte{after}
	})
}

// UnmarshalJSON also takes false, which is what YAML makes of Off without quotes.
func (b *Balancing) UnmarshalJSON(data []byte) error {
	if string(data) == "false" {
		*b = BalancingOff
		return nil
	}
	return json.Unmarshal(data, (*string)(b))
}
