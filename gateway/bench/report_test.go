package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTargetsAreJudgedByTheMedianOfPairedRounds(t *testing.T) {
	l := &lab{report: new(report), row: "pod"}
	ratio := series{10, 60, 36, 8}.over(series{10, 20, 20, 4})
	l.atLeast("speed", ratio, 2)
	l.atMost("cost", ratio, 2)

	text := l.markdown()
	assert.Contains(t, text, "1 of 2 are met")
	assert.Contains(t, text, "| pod | speed ≥ 2 | 1.90 (1.00–3.00) | **missed** |\n")
	assert.Contains(t, text, "| pod | cost ≤ 2 | 1.90 (1.00–3.00) | met |\n")
}
