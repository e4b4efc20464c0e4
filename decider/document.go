package decider

import (
	"cmp"

	"google.golang.org/grpc/codes"

	"github.com/postern-dev/postern/internal/jsondoc"
)

// document is one of a request's JSON fields, parsed on first use.
type document struct {
	req        *Request
	name, text string

	parsed   bool
	root     *jsondoc.Node
	original *jsondoc.Node // kept by the first edit
	edits    int
}

func (d *document) value() Value {
	if !d.parsed && d.text != "" {
		d.parsed = true
		var err error
		if d.root, err = jsondoc.Parse(d.text, jsondoc.Lenient()); err != nil {
			d.req.inputErr = cmp.Or(d.req.inputErr, failf(codes.InvalidArgument, "%s: %w", d.name, err))
		}
	}
	return Value{doc: d, cached: d.root, asOf: d.edits}
}

func (d *document) patch() jsondoc.Patch {
	if d.original == nil {
		return nil
	}
	return jsondoc.Diff(d.original, d.root)
}
