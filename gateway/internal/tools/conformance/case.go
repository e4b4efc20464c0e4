package conformance

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"sigs.k8s.io/yaml"

	sdkcases "github.com/postern-dev/postern/clients/conformance"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// anyDecider is the file of the cases that hold whatever a handler's policy.
const anyDecider = "any"

// testCase is an entry of clients/conformance/cases/*.yaml.
type testCase struct {
	Name    string          `json:"name"`
	Request request         `json:"request"`
	Params  json.RawMessage `json:"params"`
	// Check sends the handler and params to Check, and nothing to Decide.
	Check bool `json:"check"`
	// HandMade leaves time_left out.
	HandMade bool `json:"handMade"`
	Want     want `json:"want"`

	file string
}

// want is what a case expects. Left empty, it is any verdict.
type want struct {
	Response *response `json:"response"`
	// Seen is part of the JSON in a denial's message.
	Seen map[string]any `json:"seen"`
	// Object is the outcome of a patch of no more than Operations operations.
	Object     string `json:"object"`
	Operations int    `json:"operations"`
	// Status is a gRPC error, whose message has Mentions in it but not Hides.
	Status   codes.Code `json:"status"`
	Mentions string     `json:"mentions"`
	Hides    string     `json:"hides"`
}

type (
	request  struct{ pb.DecisionRequest }
	response struct{ pb.DecisionResponse }
)

func (r *request) UnmarshalJSON(data []byte) error  { return protojson.Unmarshal(data, r) }
func (r *response) UnmarshalJSON(data []byte) error { return protojson.Unmarshal(data, r) }

func loadCases() ([]*testCase, error) {
	files, err := fs.Glob(sdkcases.Cases, "cases/*.yaml")
	if err != nil {
		return nil, err
	}
	var all []*testCase
	for _, file := range files {
		var cases []*testCase
		text, err := sdkcases.Cases.ReadFile(file)
		if err == nil {
			err = yaml.UnmarshalStrict(text, &cases)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		for _, c := range cases {
			c.file = strings.TrimSuffix(path.Base(file), ".yaml")
			c.Request.Params = cmp.Or(string(c.Params), c.Request.Params)
		}
		all = append(all, cases...)
	}
	return all, nil
}
