package safehttp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"
)

// AskAgent reads the JSON that a pod's agent serves at a URL. isGenuine says whether that pod's agent could have given the answer.
// An error is a fixed phrase, which quotes nothing and is the same for every pod.
func AskAgent[T any](ctx context.Context, url string, timeout time.Duration, maxBytes int64, isGenuine func(T) bool) (T, error) {
	var answer, none T
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return none, errors.New("the pod's address is malformed")
	}
	response, err := Do(request, nil, timeout)
	if err != nil {
		return none, err
	}
	defer response.Body.Close()

	err = json.NewDecoder(io.LimitReader(response.Body, maxBytes)).Decode(&answer)
	if response.StatusCode != http.StatusOK || err != nil || !isGenuine(answer) {
		return none, errors.New("the response is not from this pod's agent")
	}
	return answer, nil
}
