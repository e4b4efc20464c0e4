package suite

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/postern-dev/postern/gateway/internal/tools/offline"
)

// Result is how one case went. It has passed if it has no Unmet and no Err.
type Result struct {
	Name  string
	Unmet []string
	// Err says that the case's request makes no sense.
	Err  error
	Took time.Duration
}

// Run runs the cases in order.
func (s *Suite) Run(ctx context.Context, options offline.Options) ([]Result, error) {
	simulator, stop := options.Simulator(s.Deciders)
	defer stop()
	results := make([]Result, len(s.cases))
	for i, c := range s.cases {
		start := time.Now()
		report, err := simulator.Simulate(ctx, c.request)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if results[i] = (Result{Name: c.name, Err: err, Took: time.Since(start)}); err == nil {
			results[i].Unmet = c.expect.unmet(report, s.Deciders)
		}
	}
	return results, nil
}

// JUnit gathers results in the XML that CI systems read.
type JUnit struct {
	XMLName xml.Name `xml:"testsuites"`
	Totals
	Suites []junitSuite `xml:"testsuite"`
}

// Totals counts cases. Errors are those that could not run.
type Totals struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	Totals
	Time  string      `xml:"time,attr"`
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// Add counts a suite's results.
func (j *JUnit) Add(source string, results []Result) {
	seconds := func(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }
	s := junitSuite{Name: source, Totals: Totals{Tests: len(results)}}
	var took time.Duration
	for _, result := range results {
		c := junitCase{Name: result.Name, Class: source, Time: seconds(result.Took)}
		if result.Err != nil {
			c.Error = &junitProblem{Message: result.Err.Error()}
			s.Errors++
		} else if len(result.Unmet) > 0 {
			c.Failure = &junitProblem{result.Unmet[0], strings.Join(result.Unmet, "\n")}
			s.Failures++
		}
		s.Cases, took = append(s.Cases, c), took+result.Took
	}
	s.Time = seconds(took)
	j.Suites, j.Totals = append(j.Suites, s), Totals{j.Tests + s.Tests, j.Failures + s.Failures, j.Errors + s.Errors}
}

// Write writes the XML document.
func (j *JUnit) Write(out io.Writer) error {
	text, err := xml.MarshalIndent(j, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, text)
	}
	return err
}
