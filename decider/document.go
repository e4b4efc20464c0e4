package decider

import (
	"cmp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc/codes"

	"github.com/postern-dev/postern/decider/jsondoc"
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

// lenient accepts the duplicate names and lone surrogates that the API server
// passes on in embedded raw objects. Failing on them would be a way past a
// decider that fails open.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func (d *document) value() Value {
	if !d.parsed && d.text != "" {
		d.parsed = true
		var err error
		if d.req.message.GetSequence() != 0 { // from the gateway's own stream, and validated there
			d.root = jsondoc.Trust(d.text)
		} else if d.root, err = jsondoc.Parse(d.text, lenient); err != nil {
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
