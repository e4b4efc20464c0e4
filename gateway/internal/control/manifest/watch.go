package manifest

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"time"
)

// pollInterval is how often files are looked at. Unlike file events, polling works
// the same through links, renames and mounted ConfigMaps.
const pollInterval = 150 * time.Millisecond

// Fingerprint is the state of what ReadPath would read.
type Fingerprint struct {
	files map[string]fs.FileInfo
	fault string
}

// FingerprintOf reads no file's content.
func FingerprintOf(path string) Fingerprint {
	names, err := Files(path)
	f := Fingerprint{map[string]fs.FileInfo{}, fmt.Sprint(err)}
	for _, name := range names {
		if info, err := os.Stat(name); err == nil {
			f.files[name] = info
		}
	}
	return f
}

// Equal tells apart even two files of one size and time, as some build tools make them.
func (f Fingerprint) Equal(other Fingerprint) bool {
	return f.fault == other.fault && maps.EqualFunc(f.files, other.files, func(a, b fs.FileInfo) bool {
		return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
	})
}

// Watch calls changed whenever a path has come to rest with a new Fingerprint. It
// waits for that, because a file caught half-written could switch a guard off.
func Watch(ctx context.Context, path string, loaded Fingerprint, changed func()) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for last, rested := loaded, 0; ; rested++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if now := FingerprintOf(path); !now.Equal(last) {
			last, rested = now, 0
		} else if !now.Equal(loaded) && rested >= 2 {
			loaded = now
			changed()
		}
	}
}
