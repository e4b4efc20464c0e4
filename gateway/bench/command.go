package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// command times bin/postern from start to exit, which must be with status 0.
type command struct {
	// args may name files by their paths in the checkout.
	args []string
	// prepare, if set, writes inputs into a folder and returns further arguments.
	prepare func(dir string) ([]string, error)
	// output is text that it must print.
	output string
	// goal, if set, is the longest that it may take.
	goal time.Duration
}

func (c command) measure(ctx context.Context, l *lab) error {
	args := c.args
	if c.prepare != nil {
		more, err := c.prepare(l.dir)
		if err != nil {
			return err
		}
		args = append(args, more...)
	}
	var times series
	for range 1 + l.rounds {
		cmd := exec.CommandContext(ctx, filepath.Join(l.root, posternProgram), args...)
		cmd.Dir = l.root
		start := time.Now()
		output, err := cmd.CombinedOutput()
		times = append(times, milliseconds(time.Since(start)))
		if err != nil {
			return fmt.Errorf("%w: %.500s", err, output)
		}
		if !strings.Contains(string(output), c.output) {
			return fmt.Errorf("it did not print %q: %.500s", c.output, output)
		}
	}
	times = times[1:] // the warm-up
	l.table("Commands", "From start to exit.", "Row", "Command", "Time, ms").add(l.row, "`postern "+strings.Join(c.args, " ")+"`", times)
	if c.goal > 0 {
		l.atMost("time in ms", times, milliseconds(c.goal))
	}
	return nil
}
