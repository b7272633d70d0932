package socket

import "golang.org/x/sys/unix"

const pollPeerClosed = unix.POLLHUP
