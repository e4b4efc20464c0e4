package jsondoc

import (
	"reflect"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// ReadUnfolded reads a value, and on the way unfolds it and the objects along a path.
// That spares a second scan of what is certain to be looked into.
func ReadUnfolded(decoder *jsontext.Decoder, path ...string) (*Node, error) {
	n := new(Node)
	return n, n.read(decoder, path)
}

func (n *Node) read(decoder *jsontext.Decoder, path []string) error {
	if decoder.PeekKind() != '{' {
		value, err := decoder.ReadValue()
		n.text = string(value)
		return err
	}
	_, err := decoder.ReadToken()
	children, values := make([]child, 0, usualWidth), make([]Node, 0, usualWidth)
	for name := make([]byte, 0, 64); err == nil && decoder.PeekKind() != '}'; {
		var raw jsontext.Value
		if raw, err = decoder.ReadValue(); err != nil {
			break
		}
		var value Node
		var quotedName string
		if name = append(name[:0], raw...); len(path) > 0 && string(name[1:len(name)-1]) == path[0] {
			quotedName, err = string(name), value.read(decoder, path[1:])
		} else if raw, err = decoder.ReadValue(); err == nil {
			both := string(name) + string(raw) // one allocation
			quotedName, value.text = both[:len(name)], both[len(name):]
		}
		children, values = append(children, child{name: gjson.Parse(quotedName).Str, quotedName: quotedName}), append(values, value)
	}
	if err == nil {
		_, err = decoder.ReadToken()
	}
	n.text = "{}"
	n.adopt(children, values)
	return err
}

// DescribeType names a Go type for someone who writes YAML.
func DescribeType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.String:
		return "a string (quote it)"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Slice || kind == reflect.Array:
		return "a list"
	case kind == reflect.Map || kind == reflect.Struct:
		return "an object"
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return "a whole number (" + kind.String() + ")"
	}
	return "a " + t.String()
}
