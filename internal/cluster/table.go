package cluster

// Table keeps a value for each workload of one State. In a large cluster a map's entries are seldom in the CPU's cache,
// and finding one costs several times what this does. A workload that goes and comes back with its UID has its old value.
type Table[T any] struct{ pages []*[tablePage]T }

// Pages keep a value at one address as the table grows.
const tablePage = 64

// Of is the workload's value, which starts as zero.
func (t *Table[T]) Of(w *Workload) *T {
	for w.row/tablePage >= len(t.pages) {
		t.pages = append(t.pages, new([tablePage]T))
	}
	return &t.pages[w.row/tablePage][w.row%tablePage]
}
