package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/postern-dev/postern/gateway/bench/load"
)

const (
	connections           = 16
	backgroundConnections = 32
	megabyte              = 1e6
)

// side is one contender in a row, and its figures. Times are in milliseconds.
type side struct {
	name   string
	client *load.Client
	// background is traffic that goes on during the load, and is not measured.
	background *load.Client
	// pids are its servers. A gateway comes first.
	pids []int

	// Under load: reviews a second, the servers' CPU a review, and the load
	// generator's percentage of its own and the servers' CPU.
	throughput, cpu, generator, p99 series
	// At one connection.
	p50 series
	// peaks holds each server's highest resident memory, in MB.
	peaks series
}

// plan is how long a side runs in each round.
type plan struct{ loaded, single time.Duration }

// alternate warms the sides up and measures them in turn. The order is reversed
// after each round, so that a machine that drifts favours none.
func (l *lab) alternate(ctx context.Context, p plan, sides ...*side) error {
	for _, s := range sides {
		if err := s.warmUp(ctx, p); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	order := slices.Clone(sides)
	for range l.rounds {
		for _, s := range order {
			if err := s.round(ctx, p); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
		slices.Reverse(order)
	}
	for _, s := range sides {
		for _, pid := range s.pids {
			status, err := statusOf(pid)
			if err != nil {
				return err
			}
			s.peaks = append(s.peaks, float64(status.VmHWM)/megabyte)
		}
	}
	return nil
}

func (s *side) warmUp(ctx context.Context, p plan) error {
	if err := s.client.Prime(); err != nil {
		return err
	}
	discarded := *s
	return discarded.round(ctx, plan{p.loaded / 2, p.single / 2})
}

func (s *side) round(ctx context.Context, p plan) error {
	if p.loaded > 0 {
		if err := s.underLoad(ctx, p.loaded); err != nil {
			return err
		}
	}
	if p.single > 0 {
		result, err := s.client.Run(ctx, 1, p.single)
		if err != nil {
			return err
		}
		s.p50 = append(s.p50, milliseconds(result.Percentile(50)))
	}
	return nil
}

func (s *side) underLoad(ctx context.Context, duration time.Duration) error {
	var background errgroup.Group
	if s.background != nil {
		background.Go(func() error {
			_, err := s.background.Run(ctx, backgroundConnections, duration)
			return err
		})
	}
	serversSince, generatorSince := cpuTimer(s.pids...), cpuTimer(os.Getpid())
	result, err := s.client.Run(ctx, connections, duration)
	servers, errServers := serversSince()
	generator, errGenerator := generatorSince()
	if err := errors.Join(err, errServers, errGenerator, background.Wait()); err != nil {
		return err
	}
	count := float64(len(result.Latencies))
	s.throughput = append(s.throughput, count/result.Elapsed.Seconds())
	s.cpu = append(s.cpu, milliseconds(servers)/count)
	s.generator = append(s.generator, 100*generator.Seconds()/(generator+servers).Seconds())
	s.p99 = append(s.p99, milliseconds(result.Percentile(99)))
	return nil
}

// cpuTimer returns a function for the CPU that some processes have used since.
func cpuTimer(pids ...int) func() (time.Duration, error) {
	before, errBefore := cpuTime(pids)
	return func() (time.Duration, error) {
		after, err := cpuTime(pids)
		return after - before, errors.Join(errBefore, err)
	}
}

// cpuTime reads CPU clocks, as clock_getcpuclockid(3) names them. The 10 ms ticks in
// /proc would be too coarse for eleven processes that share a second.
func cpuTime(pids []int) (total time.Duration, err error) {
	for _, pid := range pids {
		var used unix.Timespec
		if err := unix.ClockGettime(int32(^pid<<3|2), &used); err != nil {
			return 0, fmt.Errorf("CPU time of process %d: %w", pid, err)
		}
		total += time.Duration(used.Nano())
	}
	return total, nil
}

func statusOf(pid int) (procfs.ProcStatus, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return process.NewStatus()
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
