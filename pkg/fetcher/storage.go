package fetcher

import (
	"fmt"
	"os"
	"strconv"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
)

// ephemeralStorage is what the pod may write to its emptyDirs before the kubelet evicts it.
type ephemeralStorage struct {
	// limit is 0 if there is none.
	limit int64
	// used has the size of each model without a cache, by its path.
	used map[string]int64
}

// readEphemeralStorage adds up the containers' limits, as the kubelet does.
func readEphemeralStorage() *ephemeralStorage {
	storage := &ephemeralStorage{used: map[string]int64{}}
	for i := 0; ; i++ {
		limitName, requestName := agentapi.EphemeralStorageEnv(i)
		limit, err := strconv.ParseInt(os.Getenv(limitName), 10, 64)
		if err != nil {
			return storage
		}
		if os.Getenv(requestName) != "0" {
			storage.limit += limit
		}
	}
}

// reserve returns an error if a model does not fit beside those that came before it.
func (s *ephemeralStorage) reserve(path string, size int64) error {
	s.used[path] = size
	var total int64
	for _, size := range s.used {
		total += size
	}
	if s.limit == 0 || total <= s.limit {
		return nil
	}
	return fmt.Errorf("the download needs %s of ephemeral storage, and the pod would be evicted above its containers' limits of %s together, "+
		"which may be the namespace's defaults; set resources.limits.ephemeral-storage of the server's container to %dGi or more, or use source.cache",
		fetch.FormatBytes(total), fetch.FormatBytes(s.limit), total>>30+1)
}
