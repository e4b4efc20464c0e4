package manifest

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"
)

// pollInterval is how often files are looked at. Unlike file events, polling works
// the same through links, renames and mounted ConfigMaps.
const pollInterval = 150 * time.Millisecond

// Fingerprint changes whenever what ReadPath would read does.
func Fingerprint(path string) string {
	files, err := Files(path)
	if err != nil {
		return err.Error()
	}
	var fingerprint strings.Builder
	for _, name := range files {
		if info, err := os.Stat(name); err == nil {
			fmt.Fprintln(&fingerprint, name, info.Size(), info.ModTime().UnixNano(), info.Mode())
		}
	}
	return fingerprint.String()
}

// Watch calls changed whenever a path has come to rest with a new Fingerprint. It
// waits for that, because a file caught half-written could switch a guard off.
func Watch(ctx context.Context, path, loaded string, changed func()) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for last, rested := loaded, 0; ; rested++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if now := Fingerprint(path); now != last {
			last, rested = now, 0
		} else if now != loaded && rested >= 2 {
			loaded = now
			changed()
		}
	}
}
