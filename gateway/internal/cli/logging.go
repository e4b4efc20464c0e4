package cli

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

// logging is the flags of a command that logs.
type logging struct{ level, format string }

func (l *logging) bind(flags *pflag.FlagSet) {
	flags.StringVar(&l.level, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&l.format, "log-format", "json", "json or text")
}

// logger also takes over client-go's logging. No level is low enough to make that
// log bodies.
func (l *logging) logger(out io.Writer) (*slog.Logger, error) {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
	level, known := levels[l.level]
	if !known {
		return nil, fmt.Errorf("--log-level: %q is not debug, info, warn or error", l.level)
	}
	var log *slog.Logger
	switch options := (&slog.HandlerOptions{Level: level}); l.format {
	case "json":
		log = slog.New(slog.NewJSONHandler(out, options))
	case "text":
		log = slog.New(slog.NewTextHandler(out, options))
	default:
		return nil, fmt.Errorf("--log-format: %q is not json or text", l.format)
	}
	klog.SetSlogLogger(log)
	return log, nil
}
