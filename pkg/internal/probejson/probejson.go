// Package probejson lets a probe's port be left out, which Kubernetes' Go types cannot do.
package probejson

import "regexp"

// This can only be a field, as within a string its quotes would be escaped.
var zeroPort = regexp.MustCompile(`([{,])"port":0([,}])`)

// DropZeroPorts removes each `"port":0` from JSON that encoding/json has written.
func DropZeroPorts(data []byte) []byte {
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
