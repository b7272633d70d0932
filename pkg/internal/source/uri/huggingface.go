package uri

import (
	"cmp"
	"errors"
	"io/fs"
	"regexp"
	"strings"
)

var huggingFaceModel = regexp.MustCompile(`^(\w[\w.-]*/\w[\w.-]*)(?:@([^\s@?#]+))?$`)

func parseHuggingFace(text string) (repository, revision string, err error) {
	match := huggingFaceModel.FindStringSubmatch(strings.TrimSuffix(text, "/"))
	if match == nil || match[2] != "" && (!fs.ValidPath(match[2]) || match[2] == ".") {
		return "", "", errors.New("the URI must be like hf://owner/repository or hf://owner/repository@revision")
	}
	return match[1], cmp.Or(match[2], "main"), nil
}
