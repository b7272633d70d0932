package oms

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// A JSON list of millions of tiny entries is small in a file and huge in memory. These types stop
// decoding one entry after their limit, so that their length shows whether the list was too long.
type (
	// shortList is for the lists of a bundle.
	shortList[T any] []T
	// longList is for the lists of a statement.
	longList[T any] []T
)

const (
	maxShortList = 16
	// maxResources limits the files or shards of a model, and any other longList.
	maxResources = 200_000
	// maxEntryBytes leaves room for a certificate, or for the longest path with each character escaped.
	maxEntryBytes = 1 << 20
)

func (l *shortList[T]) UnmarshalJSON(data []byte) (err error) {
	*l, err = decodeList[T](data, maxShortList+1)
	return err
}

func (l *longList[T]) UnmarshalJSON(data []byte) (err error) {
	*l, err = decodeList[T](data, maxResources+1)
	return err
}

// decodeList returns the first entries of a list, which is valid JSON.
func decodeList[T any](data []byte, maxEntries int) ([]T, error) {
	input := &io.LimitedReader{R: bytes.NewReader(data), N: maxEntryBytes}
	decoder := json.NewDecoder(input)
	switch start, err := decoder.Token(); {
	case err == nil && start == nil:
		return nil, nil
	case start != json.Delim('['):
		return nil, fmt.Errorf("found %.40q where a list is needed", data)
	}
	// Counting the objects saves growing the list, which would allocate five times its size.
	list := make([]T, 0, min(bytes.Count(data, []byte("{")), maxEntries))
	for len(list) < maxEntries && decoder.More() {
		input.N = maxEntryBytes
		list = append(list, *new(T))
		if err := decoder.Decode(&list[len(list)-1]); err != nil && input.N > 0 {
			return nil, err
		} else if err != nil {
			return nil, errEntryTooLarge
		}
	}
	if input.N == 0 {
		return nil, errEntryTooLarge
	}
	return list, nil
}

var errEntryTooLarge = errors.New("an entry of a list is larger than the limit of 1 MiB")
