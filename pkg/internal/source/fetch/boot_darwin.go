package fetch

import (
	"sync"

	"golang.org/x/sys/unix"
)

// bootID changes each time the machine starts. It is empty if the system does not say.
var bootID = sync.OnceValue(func() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
})
