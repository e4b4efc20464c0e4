package main

import (
	"context"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	"github.com/postern-dev/postern/gateway/bench/reviews"
)

// growth measures a job on custom resources of rising size, each with new processes.
type growth func(reviews.Input) job

func (g growth) measure(ctx context.Context, l *lab) error {
	sizes := []int{1e3, 1e4, 1e5, 1e6, 3e6}
	var sides []*side
	for _, size := range sizes {
		j := g(reviews.CustomResource(size))
		s, err := l.postern(ctx, j, j.requests(j.scenario.Samples(j.input, 1, 3)))
		if err != nil {
			return err
		}
		// The peak starts anew: that of start-up would hide what the small objects take.
		for _, pid := range s.pids {
			if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0); err != nil {
				return err
			}
		}
		sides = append(sides, s)
	}
	if err := l.alternate(ctx, plan{single: l.duration / 5}, sides...); err != nil {
		return err
	}
	for i, s := range sides {
		l.table("Growth with the object's size",
			"A custom resource, at one connection, with peaks counted from after start-up. Growth counts as linear if a byte, beyond what 1 kB costs, costs at most 1.5 times as much "+
				"at 3 MB as at 1 MB; quadratic growth would make that 3.",
			"Row", "Object, kB", "p50, ms", "Peak, MB: gateway", "Decider",
		).add(l.row, sizes[i]/1000, s.p50, number(s.peaks[0]), number(s.peaks[1]))
	}
	base, oneMB, threeMB := sides[0], sides[3], sides[4]
	perByte := func(figure func(*side) series) series {
		return figure(threeMB).minus(figure(base)).pair(figure(oneMB).minus(figure(base)), func(three, one float64) float64 { return three / 3 / one })
	}
	l.atMost("time a byte, 3 MB over 1 MB", perByte(func(s *side) series { return s.p50 }), 1.5)
	l.atMost("memory a byte, 3 MB over 1 MB", perByte(func(s *side) series { return series{s.peaks.sum()} }), 1.5)
	l.atMost("the gateway's peak MB", threeMB.peaks[:1], mostMemory)
	return nil
}

// unmatched measures what Deciders cost a request that they do not want.
func unmatched(ctx context.Context, l *lab) error {
	j := containers(reviews.Pod(2), 1)
	requests := j.requests(j.samples())
	// If one of these ran, it would deny every Pod, which the checks would notice.
	denier := j
	denier.params = func(int) string { return `{"banned":"registry.example.com/"}` }
	process, _, err := l.startDeciders(ctx, denier)
	if err != nil {
		return err
	}
	var others []*v1alpha1.Decider
	for i := range 200 {
		d := denier.decider(j.copies+i, process.addrs[0].String())
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"team": fmt.Sprint("team-", i)}}
		switch i % 4 {
		case 0:
			d.Spec.ObjectSelector = selector
		case 1:
			d.Spec.NamespaceSelector = selector
		default:
			d.Spec.Rules[0].APIGroups, d.Spec.Rules[0].Resources = []string{"example.com"}, []string{fmt.Sprint("widgets", i)}
		}
		others = append(others, d)
	}
	without, err := l.postern(ctx, j, requests)
	if err != nil {
		return err
	}
	with, err := l.postern(ctx, j, requests, others...)
	if err != nil {
		return err
	}
	if err := l.alternate(ctx, plan{loaded: l.duration}, without, with); err != nil {
		return err
	}
	table := l.table("Deciders that do not match",
		"Pod create with one validator. Of the others, 100 are on other resources, and 50 each on Pods with another object or namespace selector. "+
			"Reviews go to /validate, where the gateway must rule out each of them itself.",
		"Other Deciders", "Reviews, /s", "CPU a review, ms", "The gateway's peak, MB")
	table.add(0, without.throughput, without.cpu, number(without.peaks[0]))
	table.add(len(others), with.throughput, with.cpu, number(with.peaks[0]))
	l.atLeast("throughput over that without them", with.throughput.over(without.throughput), 0.9)
	return nil
}

// hanging measures what one stuck decider does to requests that do not need it.
func hanging(ctx context.Context, l *lab) error {
	healthy, err := l.besideAnother(ctx, false)
	if err != nil {
		return err
	}
	stuck, err := l.besideAnother(ctx, true)
	if err != nil {
		return err
	}
	if err := l.alternate(ctx, plan{loaded: l.duration}, healthy, stuck); err != nil {
		return err
	}
	table := l.table("Beside a hanging decider",
		fmt.Sprintf("Pod create with one validator, while %d more connections each send a ConfigMap to another decider every %s. "+
			"When that one hangs, each of its calls ends in a timeout of %s.", backgroundConnections, backgroundPace, hangingTimeout),
		"The other decider", "Pod reviews, /s", "p99, ms")
	table.add("answers", healthy.throughput, healthy.p99)
	table.add("hangs", stuck.throughput, stuck.p99)
	l.atMost("p99 over that without a hang", stuck.p99.over(healthy.p99), 2)
	return nil
}

// The timeout is short, so that many calls both wait and expire within a round.
const (
	hangingTimeout = 200 * time.Millisecond
	backgroundPace = 250 * time.Millisecond
)

func (l *lab) besideAnother(ctx context.Context, hangs bool) (*side, error) {
	j, other := containers(reviews.Pod(2), 1), checkUser()
	_, deciders, err := l.startDeciders(ctx, other)
	if err != nil {
		return nil, err
	}
	samples := other.samples()
	if hangs {
		deciders[0].Spec.Handler, deciders[0].Spec.Timeout = "hang", hangingTimeout.String()
		for _, sample := range samples {
			sample.Objection = deciders[0].Name + " failed"
		}
	}
	s, err := l.postern(ctx, j, j.requests(j.samples()), deciders...)
	if err != nil {
		return nil, err
	}
	s.background, err = l.client(l.certificate, other.requests(samples), s.client.Addrs...)
	s.background.Pace = backgroundPace
	return s, err
}
