package cli

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress is a bar of the bytes that have been hashed or downloaded. It shows only on a terminal.
type progress struct {
	w    io.Writer
	verb string
	bar  *progressbar.ProgressBar
}

func newProgress(w io.Writer, verb string) *progress { return &progress{w: w, verb: verb} }

func isTerminal(w io.Writer) bool {
	f, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(f.Fd()))
}

func (p *progress) show(done, total int64) {
	if p.bar == nil && total > 0 && isTerminal(p.w) {
		p.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(p.w), progressbar.OptionSetDescription(p.verb), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionUseIECUnits(true),
			progressbar.OptionSetWidth(20), progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
	}
	if p.bar != nil {
		_ = p.bar.Set64(done) // A terminal that has gone is no reason to stop.
	}
}

// clear makes room for the result.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
