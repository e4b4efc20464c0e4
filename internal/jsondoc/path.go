package jsondoc

import (
	"fmt"
	"slices"
	"strings"
)

// Path is a place in a document: member names and array indexes, unescaped.
type Path []string

// ParsePointer reads a JSON Pointer (RFC 6901). "" is the whole document.
func ParsePointer(pointer string) (Path, error) {
	if pointer == "" {
		return Path{}, nil
	}
	if pointer[0] != '/' {
		return nil, fmt.Errorf("JSON Pointer %q does not start with /", pointer)
	}
	if strings.Count(pointer, "~") != strings.Count(pointer, "~0")+strings.Count(pointer, "~1") {
		return nil, fmt.Errorf("JSON Pointer %q has a bare ~: write ~0 for ~ and ~1 for /", pointer)
	}
	path := strings.Split(pointer[1:], "/")
	for i, step := range path {
		path[i] = strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
	}
	return path, nil
}

// String returns the path as a JSON Pointer.
func (p Path) String() string {
	var pointer strings.Builder
	for _, step := range p {
		pointer.WriteByte('/')
		pointer.WriteString(strings.ReplaceAll(strings.ReplaceAll(step, "~", "~0"), "/", "~1"))
	}
	return pointer.String()
}

// Within reports whether p is prefix or lies below it.
func (p Path) Within(prefix Path) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

// Overlaps reports whether either path lies within the other.
func (p Path) Overlaps(other Path) bool { return p.Within(other) || other.Within(p) }

// Child returns a new path, one step longer.
func (p Path) Child(step string) Path { return append(slices.Clip(p), step) }
