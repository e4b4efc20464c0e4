package certs

import (
	"slices"
	"time"
)

// keyring is the generations in use. All are trusted and only current signs.
// A rotation goes {current}, {current, next}, {previous, current}, {current}.
type keyring struct {
	previous, current, next *generation
	// requested is set while a rotation has been asked for and has not begun.
	requested bool
}

// trusted lists the generations oldest first, so that promoting next leaves
// every bundle as it was.
func (k keyring) trusted() []*generation {
	return slices.DeleteFunc([]*generation{k.previous, k.current, k.next}, func(g *generation) bool { return g == nil })
}

func (k keyring) rotating() bool { return k.previous != nil || k.next != nil }

// step returns the keyring that should follow k, which is k itself when there
// is nothing to do. Settled means that every peer has had time to learn of k.
func (k keyring) step(now time.Time, lifetime time.Duration, settled bool) (keyring, error) {
	for _, slot := range k.slots() {
		if *slot != nil && now.After((*slot).expiry()) {
			*slot, settled = nil, false
		}
	}
	var err error
	switch {
	case k.current == nil && k.next != nil:
		k.current, k.next = k.next, nil
	case k.current == nil:
		k.current, err = newGeneration(now, lifetime)
		k.requested = false
	case k.next != nil && settled:
		k.previous, k.current, k.next = k.current, k.next, nil
	case k.previous != nil && settled:
		k.previous = nil
	case !k.rotating() && (k.requested || k.current.due(now)):
		k.next, err = newGeneration(now, lifetime)
		k.requested = false
	}
	return k, err
}

// slots names the generations as the Secret does.
func (k *keyring) slots() map[string]**generation {
	return map[string]**generation{"previous": &k.previous, "current": &k.current, "next": &k.next}
}
