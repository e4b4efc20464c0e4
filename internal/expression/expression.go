// Package expression evaluates CEL about a DecisionRequest, with the libraries
// and cost limits of Kubernetes.
//
// An expression sees object, oldObject, request and namespaceObject, as in a
// ValidatingAdmissionPolicy, and also parent and changes. Compiled expressions
// are safe for concurrent use. No environment is built until the first one is
// compiled.
package expression

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/google/cel-go/cel"
)

// Condition is an expression that is true or false.
type Condition struct {
	program
	portable, judgesTheChange bool
}

// Message is an expression that gives a string.
type Message struct{ program }

type program struct {
	source      string
	plan        cel.Program
	readsParent bool
	fields      []field
	// running, if set, bounds the evaluations on large objects. One call may go on for minutes.
	running chan struct{}
}

// CompileCondition compiles a condition. An error gives line and column.
func CompileCondition(source string) (_ *Condition, err error) {
	defer recoverCompiler(&err)
	p, checked, err := compile(source, cel.BoolType)
	if err != nil {
		return nil, err
	}
	return &Condition{p, isPortable(source, checked), judgesTheChange(checked)}, nil
}

// CompileMessage compiles a message. An error gives line and column.
func CompileMessage(source string) (_ *Message, err error) {
	defer recoverCompiler(&err)
	p, _, err := compile(source, cel.StringType)
	if err != nil {
		return nil, err
	}
	return &Message{p}, nil
}

// Portable reports whether the condition may go into a webhook configuration:
// kube-apiserver 1.30 accepts it, and it reads nothing but object, oldObject
// and the request's userInfo, operation and namespace.
func (c *Condition) Portable() bool { return c.portable }

// Costly reports whether an API server may find an ordinary object too large for the condition.
func (c *Condition) Costly() bool { return c.running != nil }

// ReadsObjects reports whether the condition looks at object or oldObject.
func (c *Condition) ReadsObjects() bool { return len(c.fields) > 0 }

// JudgesTheChange reports whether the condition looks at who asks, how, or what changes.
func (c *Condition) JudgesTheChange() bool { return c.judgesTheChange }

func compile(source string, want *cel.Type) (program, *cel.Ast, error) {
	if strings.TrimSpace(source) == "" {
		return program{}, nil, errors.New("must not be empty")
	}
	env := environments().StoredExpressionsEnv()
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		return program{}, nil, explain(issues)
	}
	switch got := checked.OutputType(); {
	case got.IsExactType(cel.DynType):
		return program{}, nil, fmt.Errorf("must give a %s, but its type is unknown until it runs: wrap it in %[1]s()", want)
	case !got.IsExactType(want):
		return program{}, nil, fmt.Errorf("must give a %s, not %s", want, got)
	}
	plan, err := env.Program(checked, append(linearLoops(checked), linearPatterns(), cel.InterruptCheckFrequency(1))...)
	p := program{source: source, plan: plan, readsParent: inputsOf(checked)[varParent], fields: fieldsOf(checked)}
	if isCostly(checked, p.fields) {
		p.running = make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))
	}
	return p, checked, err
}

// recoverCompiler keeps a Decider from ending the process: cel-go panics on some
// expressions, such as [?object.a].
func recoverCompiler(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("the CEL compiler cannot handle it, so word it another way: %v", fault)
	}
}

// explain words the first fault on one line. The others mostly follow from it.
func explain(issues *cel.Issues) error {
	first := issues.Errors()[0]
	message := strings.TrimSuffix(first.Message, " (in container '')")
	for _, name := range []string{"authorizer", "params", "variables"} {
		if message == "undeclared reference to '"+name+"'" {
			message = "there is no " + name + " here: use object, oldObject, request, namespaceObject, parent or changes"
		}
	}
	if first.Location.Line() < 1 {
		return errors.New(message)
	}
	return fmt.Errorf("line %d, column %d: %s", first.Location.Line(), first.Location.Column()+1, message)
}
