package fetch

import (
	"os"
	"sync"
)

// bootID changes each time the machine starts. It is empty if the system does not say.
var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
})
