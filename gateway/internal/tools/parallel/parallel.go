// Package parallel works through a stream of items.
package parallel

import (
	"context"
	"iter"
)

// inFlight hides a distant decider's latency, and is no burden to a live one.
const inFlight = 8

// InOrder works on a few items at once, and emits the results in the items' order. It
// stops at the first error, having emitted all that came before.
func InOrder[Item, Result any](ctx context.Context, items iter.Seq2[Item, error], work func(context.Context, Item) (Result, error), emit func(Result) error) error {
	type finished struct {
		result Result
		err    error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var pending []chan finished
	emitDownTo := func(left int) error {
		for ; len(pending) > left; pending = pending[1:] {
			f := <-pending[0]
			if ctx.Err() != nil {
				return ctx.Err() // and not the failures that this has caused
			} else if f.err != nil {
				return f.err
			} else if err := emit(f.result); err != nil {
				return err
			}
		}
		return nil
	}
	for item, unreadable := range items {
		done := make(chan finished, 1)
		pending = append(pending, done)
		if unreadable != nil {
			done <- finished{err: unreadable}
			break
		}
		go func() {
			result, err := work(ctx, item)
			done <- finished{result, err}
		}()
		if err := emitDownTo(inFlight - 1); err != nil {
			return err
		}
	}
	return emitDownTo(0)
}
