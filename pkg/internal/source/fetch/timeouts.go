package fetch

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"
)

// stallTimeout is how long a source may send nothing before it is asked again. Tests shorten it.
var stallTimeout = 20 * time.Second

// timeouts say how long a source may take for a size or a list, and how long it may be silent in a download.
type timeouts struct{ metadata, download time.Duration }

// huggingFaceTimeouts reads the variables of Hugging Face's own client. A mirror needs them if it gets a whole file before it answers.
func huggingFaceTimeouts() (timeouts, error) {
	metadata, metadataErr := longerTimeout("HF_HUB_ETAG_TIMEOUT")
	download, downloadErr := longerTimeout("HF_HUB_DOWNLOAD_TIMEOUT")
	return timeouts{metadata, download}, errors.Join(metadataErr, downloadErr)
}

// longerTimeout returns the variable's time, or stallTimeout if that is longer.
func longerTimeout(variable string) (time.Duration, error) {
	text := os.Getenv(variable)
	if text == "" {
		return stallTimeout, nil
	}
	seconds, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s is not a number of seconds such as 300", variable)
	}
	return max(stallTimeout, time.Duration(seconds)*time.Second), nil
}
