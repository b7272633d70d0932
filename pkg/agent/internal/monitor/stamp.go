package monitor

import (
	"io/fs"
	"syscall"
)

// stamp is what stat says of a file. Every write moves ctime, and no user can
// set ctime back. The zero stamp means that nothing is known.
type stamp struct {
	inode              uint64
	size, mtime, ctime int64
}

func (s stamp) known() bool { return s != stamp{} }

// matches ignores the inode number, since mounts of object stores renumber inodes at will.
func (s stamp) matches(other stamp) bool {
	s.inode = other.inode
	return s == other
}

// stampOf takes the results of os.Stat or os.Lstat.
func stampOf(info fs.FileInfo, err error) stamp {
	if err != nil {
		return stamp{}
	}
	stat := info.Sys().(*syscall.Stat_t)
	return stamp{inode: stat.Ino, size: info.Size(), mtime: info.ModTime().UnixNano(), ctime: changeTime(stat)}
}
