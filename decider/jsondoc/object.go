package jsondoc

// Bookkeeping lists the fields of a Kubernetes object that the API server keeps
// up by itself. They are no change of the client's.
func Bookkeeping() []Path {
	return []Path{
		{"metadata", "managedFields"},
		{"metadata", "resourceVersion"},
		{"metadata", "generation"},
		{"metadata", "selfLink"},
	}
}

// Size is about the length of the value's text, without making that text.
func (n *Node) Size() int {
	if n == nil {
		return 0
	}
	return n.size()
}

// DeleteMembers removes the members of an object for which unwanted is true.
func (n *Node) DeleteMembers(unwanted func(name string, value *Node) bool) {
	if n.Kind() != Object {
		return
	}
	var kept []child
	for _, c := range n.unfold() {
		if !unwanted(c.name, c.value) {
			kept = append(kept, c)
		}
	}
	n.children = kept
}
