package iac

// Limits on a file. Each leaves room for a very large workspace, and together they bound time and memory.
const (
	maxFileSize = 256 << 20
	// maxEntries is for any one list or object, such as the list of resources.
	maxEntries = 250_000
	// maxOwnChanges counts the changes to pools, clusters and node groups, each of which is laid over the live cluster.
	maxOwnChanges = 2_000
	// maxValues is for one side of such a resource.
	maxValues = 500_000
	// maxDepth is several times the depth of the deepest attribute that the provider has.
	maxDepth = 64
)

// overfull reports whether a list or an object in the first value of well-formed JSON has more than maxEntries. It comes
// before decoding, in which an entry of three bytes takes hundreds.
func overfull(data []byte) bool {
	var commas []int
	quoted := false
	for i := 0; i < len(data); i++ {
		switch c, last := data[i], len(commas)-1; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			commas = append(commas, 0)
		case (c == ']' || c == '}') && last <= 0:
			return false
		case c == ']' || c == '}':
			commas = commas[:last]
		case c == ',' && last >= 0:
			if commas[last]++; commas[last] >= maxEntries {
				return true
			}
		}
	}
	return false
}

// add refuses the file as soon as it has too many changes of our own kinds.
func (s *Source) add(res *resource) error {
	if res.kind != otherResource && res.action != keep {
		if s.ownChanges++; s.ownChanges > maxOwnChanges {
			return inputError("%s changes more than %d node pools, clusters and node groups. %s", s.name, maxOwnChanges, toolTexts[s.tool].planLess)
		}
	}
	s.resources = append(s.resources, res)
	return nil
}
