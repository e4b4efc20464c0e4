package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/postern-dev/postern/internal/jsondoc"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// judge says how an answer falls short.
func (w want) judge(sent *pb.DecisionRequest, got *pb.DecisionResponse, err error) error {
	if err != nil || w.Status != codes.OK {
		return w.judgeStatus(err)
	}
	switch {
	case got.GetVerdict() == nil:
		return errors.New("the response has no verdict")
	case w.Response != nil && !proto.Equal(got, &w.Response.DecisionResponse):
		return fmt.Errorf("got %s, want %s", oneLine(got), oneLine(w.Response))
	case w.Seen != nil:
		return w.judgeSeen(got)
	case got.GetPatch() != nil:
		return w.judgePatch(sent, got.GetPatch())
	case w.Object != "":
		return fmt.Errorf("got %s, want a patch", oneLine(got))
	}
	return nil
}

func (w want) judgeStatus(err error) error {
	switch got := status.Convert(err); {
	case got.Code() != w.Status:
		return fmt.Errorf("got status %s %q, want %s", got.Code(), got.Message(), w.Status)
	case !strings.Contains(got.Message(), w.Mentions):
		return fmt.Errorf("the status message %q does not mention %q", got.Message(), w.Mentions)
	case w.Hides != "" && strings.Contains(got.Message(), w.Hides):
		return fmt.Errorf("the status message %q quotes the object", got.Message())
	}
	return nil
}

func (w want) judgeSeen(got *pb.DecisionResponse) error {
	var seen map[string]any
	if json.Unmarshal([]byte(got.GetDeny().GetMessage()), &seen) != nil {
		return fmt.Errorf("got %s, want a denial whose message is a JSON object", oneLine(got))
	}
	for _, name := range slices.Sorted(maps.Keys(w.Seen)) {
		if !reflect.DeepEqual(seen[name], w.Seen[name]) {
			return fmt.Errorf("the handler saw %s as %#v, want %#v", name, seen[name], w.Seen[name])
		}
	}
	return nil
}

func (w want) judgePatch(sent *pb.DecisionRequest, got *pb.Patch) error {
	if sent.GetObject() == "" {
		return errors.New("got a patch, but a delete has no object to patch")
	}
	object := jsondoc.Trust(sent.GetObject())
	patch, err := parsePatch(object, got)
	if err == nil {
		object, err = patch.Apply(object)
	}
	switch {
	case err != nil:
		return fmt.Errorf("the patch does not apply: %w: %s", err, oneLine(got))
	case w.Object == "":
		return nil
	case !reflect.DeepEqual(withSpelledNumbers(object.JSON()), withSpelledNumbers(w.Object)):
		return fmt.Errorf("the patched object is %s, want %s", object.JSON(), w.Object)
	case len(patch) > w.Operations:
		return fmt.Errorf("the patch has %d operations where %d would do: %s", len(patch), w.Operations, patch.JSON())
	}
	return nil
}

func parsePatch(object *jsondoc.Node, patch *pb.Patch) (jsondoc.Patch, error) {
	if patch.GetMergePatch() == "" {
		return jsondoc.ParsePatch(patch.GetJsonPatch())
	}
	merge, err := jsondoc.Parse(patch.GetMergePatch())
	if err != nil {
		return nil, err
	}
	return jsondoc.FromMergePatch(object, merge), nil
}

func withSpelledNumbers(text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	return value
}

func oneLine(message proto.Message) string { return protojson.MarshalOptions{}.Format(message) }
