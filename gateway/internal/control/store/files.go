// Package store follows the Deciders in files or in a cluster. Whatever goes wrong
// with an edit, what was last good stays in force.
package store

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/postern-dev/postern/gateway/internal/admission/pipeline"
	"github.com/postern-dev/postern/gateway/internal/control/manifest"
	"github.com/postern-dev/postern/gateway/internal/control/registration"
)

// Apply puts deciders in force, and is told how many manifests are refused.
type Apply func(deciders []*pipeline.Decider, refused int)

// Load reads the Deciders in a file or folder: all of them, or none.
func Load(path string) ([]*pipeline.Decider, error) {
	documents, err := manifest.ReadPath(path)
	if err != nil {
		return nil, err
	}
	deciders, err := manifest.Deciders(documents)
	if err != nil {
		return nil, err
	}
	if err := registration.Fits(deciders); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return deciders, nil
}

// FollowFiles applies the Deciders at a path before it returns, and again after
// each change until the context ends.
func FollowFiles(ctx context.Context, path string, apply Apply, log *slog.Logger) error {
	fingerprint := manifest.Fingerprint(path)
	inForce, err := Load(path)
	if err != nil {
		return fmt.Errorf("--deciders: %w", err)
	}
	apply(inForce, 0)
	logLoaded(log, inForce)

	go manifest.Watch(ctx, path, fingerprint, func() {
		deciders, err := Load(path)
		if err != nil {
			apply(inForce, 1)
			log.Error("deciders refused", "error", err)
			return
		}
		inForce = deciders
		apply(inForce, 0)
		logLoaded(log, inForce)
	})
	return nil
}

func logLoaded(log *slog.Logger, deciders []*pipeline.Decider) {
	for _, d := range deciders {
		for _, warning := range manifest.Warnings(d) {
			log.Warn("a rule is probably mistaken", "decider", d.Name, "cause", warning)
		}
	}
	log.Info("deciders loaded", "count", len(deciders))
}
