package main

import (
	"fmt"
	"math"
	"slices"
)

// series is one figure from each round.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s series) sum() (total float64) {
	for _, value := range s {
		total += value
	}
	return total
}

// over and minus pair the figures of the same round, which were taken closest in time.
func (s series) over(other series) series {
	return s.pair(other, func(a, b float64) float64 { return a / b })
}

func (s series) minus(other series) series {
	return s.pair(other, func(a, b float64) float64 { return a - b })
}

func (s series) pair(other series, combine func(a, b float64) float64) series {
	paired := make(series, len(s))
	for i := range s {
		paired[i] = combine(s[i], other[i])
	}
	return paired
}

// String is the median and, if there is one, the range.
func (s series) String() string {
	if len(s) == 1 {
		return number(s[0])
	}
	return fmt.Sprintf("%s (%s–%s)", number(s.median()), number(slices.Min(s)), number(slices.Max(s)))
}

// number has three digits, or all before the point.
func number(value float64) string {
	decimals := 0
	for limit := 100.0; math.Abs(value) < limit && decimals < 3; limit /= 10 {
		decimals++
	}
	return fmt.Sprintf("%.*f", decimals, value)
}
