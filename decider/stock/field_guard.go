package stock

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/internal/jsondoc"
)

// maxFieldLength bounds a denial: a custom resource's keys can have any length.
const maxFieldLength = 400

type fieldGuardParams struct {
	// Allow holds JSON Pointers. An empty list freezes the object.
	Allow []string `json:"allow"`
}

func (p *fieldGuardParams) Validate() error {
	if p.Allow == nil {
		return errors.New("allow: list the fields that may change, or write [] for none")
	}
	for i, pointer := range p.Allow {
		if _, err := jsondoc.ParsePointer(pointer); err != nil {
			return fmt.Errorf("allow[%d]: %w", i, err)
		}
		if pointer == "" {
			return fmt.Errorf("allow[%d]: an empty pointer would allow every change", i)
		}
		if strings.HasSuffix(pointer, "/") || strings.HasSuffix(pointer, "/*") {
			return fmt.Errorf("allow[%d]: %q must end in a field's name, which covers everything below it", i, pointer)
		}
	}
	return nil
}

// allows compares text, since a path has only one spelling as a pointer.
func (p *fieldGuardParams) allows(change string) bool {
	for _, prefix := range p.Allow {
		if rest, ok := strings.CutPrefix(change, prefix); ok && (rest == "" || rest[0] == '/') {
			return true
		}
	}
	return false
}

// guardFields lets an update change only the allowed fields.
func guardFields(_ context.Context, req *decider.Request, params fieldGuardParams) decider.Result {
	if req.Operation != decider.Update || req.Finalizing {
		return decider.Allow()
	}
	var named []decider.Violation
	refused := 0
	for _, change := range req.Changes() {
		if params.allows(change) {
			continue
		}
		if refused++; refused <= maxNamedFields {
			named = append(named, decider.Violation{Field: fmt.Sprintf("%.*s", maxFieldLength, change), Message: "may not be changed"})
		}
	}
	switch {
	case refused == 0:
		return decider.Allow()
	case refused > maxNamedFields:
		return decider.Deny(fmt.Sprintf("the update changes %d protected fields, among them", refused), named...)
	}
	return decider.Deny("the update changes protected fields", named...)
}
