package oms

import (
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// lineEnds makes each line end in "\n". cat puts two blocks on one line if the first file has no final newline.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n", "----------BEGIN ", "-----\n-----BEGIN ")

// misdecoded has what a part in another encoding becomes: the zero bytes of UTF-16, two dashes of UTF-8, and a byte order mark the other way round.
const misdecoded = "\x00\u2D2D\uFFFE"

// indent is what pasting from YAML or from a web page leaves before each line.
var indent = regexp.MustCompile(`(?m)^[ \t]+`)

func pemBlocks(data []byte) ([]*pem.Block, error) {
	text := indent.ReplaceAllString(lineEnds.Replace(strings.ReplaceAll(string(data), "\uFEFF", "")), "")
	if strings.ContainsAny(text, misdecoded) && strings.Contains(strings.ReplaceAll(text, "\x00", ""), "-----BEGIN ") {
		return nil, errors.New("has text in UTF-16, or joins files of different encodings; save each file as UTF-8")
	}
	var blocks []*pem.Block
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	// pem.Decode skips a damaged block, which would silently drop a key.
	switch begun := strings.Count(text, "-----BEGIN "); {
	case begun == 0:
		return nil, errors.New(`not PEM: no line starts with "-----BEGIN"`)
	case begun > len(blocks):
		return nil, errors.New("not PEM: a block is cut short, damaged or has lost its line breaks")
	}
	return blocks, nil
}

// parseBlocks parses a PEM file that may hold only blocks of one type. If parse fails, unsupported is asked for the cause.
func parseBlocks[T any](data []byte, blockType string, parse func(der []byte) (T, error), unsupported func(der []byte) string) ([]T, error) {
	blocks, err := pemBlocks(data)
	if err != nil {
		return nil, err
	}
	parsed := make([]T, len(blocks))
	for i, block := range blocks {
		if block.Type != blockType {
			return nil, fmt.Errorf("found a PEM block of type %q where a %q is needed", block.Type, blockType)
		}
		if parsed[i], err = parse(block.Bytes); err != nil {
			return nil, explainKey(fmt.Sprint(strings.ToLower(blockType), " ", i+1), unsupported(block.Bytes), err)
		}
	}
	return parsed, nil
}
