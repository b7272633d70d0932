package reply

// maxKeyBytes is enough for a short key with each of its letters escaped.
const maxKeyBytes = 64

// Keys follows JSON byte by byte, and finds the keys of its objects. It decodes and copies no value.
// Text between two JSON values, such as the field names of server-sent events, does no harm.
type Keys struct {
	// Depth is how many objects and arrays are open.
	Depth int

	inString, escaped bool
	last              []byte
}

// Next takes one byte. At the colon after a key, it returns that key as it was written, with its quotes. A key that is too long is cut.
func (k *Keys) Next(b byte) (key []byte) {
	if k.inString {
		if len(k.last) < maxKeyBytes {
			k.last = append(k.last, b)
		}
		// No JSON string has a line break, so one ends a stray quote.
		k.inString, k.escaped = (b != '"' || k.escaped) && b != '\n', b == '\\' && !k.escaped
		return nil
	}
	switch b {
	case '"':
		k.inString, k.escaped, k.last = true, false, append(k.last[:0], b)
	case '{', '[':
		k.Depth++
	case '}', ']':
		k.Depth = max(0, k.Depth-1)
	case ':':
		if k.Depth > 0 {
			return k.last
		}
	}
	return nil
}
