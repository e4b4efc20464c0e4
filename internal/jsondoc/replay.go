package jsondoc

// Replay makes the changes that lead from before to after, and no others.
//
// before is a lossy view of n, such as a round trip through a Go type, and after
// is that view edited. What the view dropped, added or respelled stays as it is
// in n. Items that remain in an array remain the same Nodes.
func (n *Node) Replay(before, after *Node) {
	switch {
	case Equal(before, after):
	case after.Kind() == Object && (before.Kind() == Object || !before.Exists()):
		n.replayMembers(before, after)
	case after.Kind() == Array && before.Kind() == Array && n.Kind() == Array && n.Len() == before.Len():
		n.replayItems(before, after)
	default:
		*n = *after.Clone()
	}
}

func (n *Node) replayMembers(before, after *Node) {
	if n.Kind() != Object {
		*n = *NewObject()
	}
	if before.Kind() != Object {
		before = NewObject()
	}
	pairUp(before, after, func(name string, was, is *Node) {
		if Equal(was, is) {
			return
		}
		if is == nil {
			n.Delete(name)
			return
		}
		member := n.Get(name)
		if member == nil {
			member = n.addMember(name)
		}
		member.Replay(was, is)
	})
}

func (n *Node) replayItems(before, after *Node) {
	was, is := before.unfold(), after.unfold()
	items := make([]child, len(is))
	for i, origin := range origins(was, is) {
		if origin < 0 {
			items[i].value = is[i].value.Clone()
			continue
		}
		items[i] = n.children[origin]
		items[i].value.Replay(was[origin].value, is[i].value)
	}
	n.children = items
}

// origins finds, for each item of an edited array, its index in the original,
// or -1 if it is new. Unchanged items pair up first, then those of one name,
// then those that look most alike.
func origins(was, is []child) []int {
	found, taken := make([]int, len(is)), make([]bool, len(was))
	for i := range found {
		found[i] = -1
	}
	for _, key := range []func(*Node) string{(*Node).JSON, nameOf} {
		free := map[string][]int{}
		for j, item := range was {
			if k := key(item.value); !taken[j] && k != "" {
				free[k] = append(free[k], j)
			}
		}
		for i, item := range is {
			if k := key(item.value); found[i] < 0 && len(free[k]) > 0 {
				found[i], free[k] = free[k][0], free[k][1:]
				taken[found[i]] = true
			}
		}
	}
	for i, item := range is {
		if found[i] >= 0 || item.value.Kind() < Array {
			continue
		}
		best := 0
		for j, candidate := range was {
			if taken[j] {
				continue
			}
			if score := likeness(candidate.value, item.value, i == j && len(was) == len(is)); score > best {
				found[i], best = j, score
			}
		}
		if best > 0 {
			taken[found[i]] = true
		}
	}
	return found
}

func nameOf(item *Node) string { return item.Get("name").Text() }

// likeness is positive if is may be an edit of was. An item of another name is
// another item, unless its name is all that differs.
func likeness(was, is *Node, samePlace bool) int {
	shared := 0
	for name, value := range is.Members() {
		if Equal(value, was.Get(name)) {
			shared++
		}
	}
	if nameOf(was) != "" && nameOf(is) != "" && (was.Len() != is.Len() || shared != is.Len()-1) {
		return 0
	}
	if samePlace {
		return 2*shared + 1
	}
	return 2 * shared
}
