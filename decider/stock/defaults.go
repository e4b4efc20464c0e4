package stock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/internal/jsondoc"
)

type defaultsParams struct {
	// IfAbsent sets the fields that the object leaves out.
	IfAbsent *jsondoc.Node `json:"ifAbsent"`
	// Always sets fields whatever they hold. A null removes one.
	Always *jsondoc.Node `json:"always"`

	settings []setting
}

// setting is part of a partial object, in a form that calls can share.
type setting struct {
	name      string          // of the member, or of the list item
	kind      jsondoc.Kind    // Null removes; Object and Array merge parts, unless value is set
	value     json.RawMessage // set whole
	parts     []setting
	overwrite bool
}

func (p *defaultsParams) Validate() error {
	if err := p.add("ifAbsent", p.IfAbsent, false); err != nil {
		return err
	}
	if err := p.add("always", p.Always, true); err != nil {
		return err
	}
	if len(p.settings) == 0 {
		return errors.New("set at least one field in ifAbsent or always")
	}
	return nil
}

func (p *defaultsParams) add(field string, partial *jsondoc.Node, overwrite bool) error {
	if partial.Exists() && partial.Kind() != jsondoc.Object {
		return fmt.Errorf("%s: must be an object, not %s", field, partial.Kind())
	}
	root, err := compile(field, "", partial, overwrite)
	p.settings = append(p.settings, root.parts...)
	return err
}

func compile(field, name string, value *jsondoc.Node, overwrite bool) (setting, error) {
	s := setting{name: name, kind: value.Kind(), overwrite: overwrite}
	switch {
	case s.kind == jsondoc.Null && !overwrite:
		return s, fmt.Errorf("%s: null is no default; in always, it removes the field", field)
	case s.kind == jsondoc.Object:
		for name, member := range value.Members() {
			part, err := compile(field+"."+name, name, member, overwrite)
			if err != nil {
				return s, err
			}
			s.parts = append(s.parts, part)
		}
	case hasNamedItems(value):
		for i, item := range value.Items() {
			part, err := compile(fmt.Sprintf("%s[%d]", field, i), item.Get("name").Text(), item, overwrite)
			if err != nil {
				return s, err
			}
			// A variable or a volume has one source: merging would give it two.
			if name == "env" || name == "volumes" {
				part.value = json.RawMessage(item.JSON())
			}
			s.parts = append(s.parts, part)
		}
	default:
		s.value = json.RawMessage(value.JSON())
	}
	return s, nil
}

// hasNamedItems reports whether value is a list whose items have distinct names.
func hasNamedItems(value *jsondoc.Node) bool {
	for _, item := range value.Items() {
		if name := item.Get("name").Text(); name == "" || value.Named(name) != item {
			return false
		}
	}
	return value.Kind() == jsondoc.Array && value.Len() > 0
}

// frozenFields can hardly change once the object exists. Setting a field there
// would make the API server refuse every update of an older object.
var frozenFields = map[string]string{"Pod": "spec", "Job.batch": "spec.template"}

// setDefaults merges partial objects into the request's object.
func setDefaults(_ context.Context, req *decider.Request, params defaultsParams) decider.Result {
	if req.Operation == decider.Delete || req.Operation == decider.Connect {
		return decider.Allow()
	}
	var at mergePoint
	if req.Operation == decider.Update {
		if at.frozenField = frozenFields[kindOf(req)]; at.frozenField != "" {
			at.old = req.OldObject()
		}
	}
	at.target = req.Object()
	for _, s := range params.settings {
		s.apply(at.member(s.name))
	}
	return decider.Allow()
}

// mergePoint is a place in the object, and the same place in the stored one.
type mergePoint struct {
	target, old decider.Value
	frozenField string
	frozen      bool
}

func (at mergePoint) member(name string) mergePoint {
	at.target = at.target.Get(name)
	if at.frozenField != "" {
		at.old = at.old.Get(name)
		at.frozen = at.frozen || at.target.Field() == at.frozenField
	}
	return at
}

func (at mergePoint) item(name string) mergePoint {
	at.target, at.old = at.target.Named(name), at.old.Named(name)
	return at
}

// leftAlone reports whether this is a frozen place that the update does not touch.
func (at mergePoint) leftAlone() bool { return at.frozen && at.target.Equal(at.old) }

func (s setting) apply(at mergePoint) {
	switch present := at.target.Exists(); {
	case at.leftAlone():
	case s.kind == jsondoc.Null:
		at.target.Delete()
	case present && !s.overwrite && (s.value != nil || at.target.Kind() != s.kind):
	case s.value != nil:
		at.target.Set(s.value)
	default:
		if present && at.target.Kind() != s.kind {
			at.target.Set(nil)
		}
		s.applyParts(at)
	}
}

func (s setting) applyParts(at mergePoint) {
	if len(s.parts) == 0 {
		at.target.SetIfAbsent(struct{}{})
	}
	for _, part := range s.parts {
		if s.kind == jsondoc.Object {
			part.apply(at.member(part.name))
			continue
		}
		if item := at.item(part.name); item.target.Exists() {
			part.apply(item)
		} else if !item.leftAlone() {
			at.target.Append(map[string]string{"name": part.name})
			part.overwrite = true
			part.apply(at.item(part.name))
		}
	}
}
