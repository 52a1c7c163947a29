package tui

import (
	"math"
	"slices"
	"strings"

	"poolmigrate/internal/display"
	"poolmigrate/internal/progress"
	"poolmigrate/tui/internal/paint"
)

const (
	// poolHead is how many lines stand above a pool's nodes.
	poolHead   = 2
	leastPool  = 22
	columnsGap = 2
)

// byZone orders each pool's nodes by zone, so that the zones line up across pools.
func byZone(pools []progress.PoolStatus) []progress.PoolStatus {
	pools = slices.Clone(pools)
	for i, pool := range pools {
		pools[i].Nodes = slices.SortedStableFunc(slices.Values(pool.Nodes), func(a, b progress.NodeStatus) int { return strings.Compare(a.Zone, b.Zone) })
	}
	return pools
}

// poolRows are the pools side by side: a row for each lane, or several if they do not fit.
// Lanes that are under way come first.
func (p *runPage) poolRows(width int) [][]progress.PoolStatus {
	var first, rest [][]progress.PoolStatus
	for _, lane := range p.status.Lanes {
		var pools []progress.PoolStatus
		for _, pool := range p.pools {
			if pool.Lane == lane.Pool {
				pools = append(pools, pool)
			}
		}
		rows := slices.Collect(slices.Chunk(pools, max(width/leastPool, 1)))
		if underWay(lane) {
			first = append(first, rows...)
		} else {
			rest = append(rest, rows...)
		}
	}
	return append(first, rest...)
}

// columnWidth leaves room for a second pool, so that the first stays still when that appears.
func columnWidth(row []progress.PoolStatus, width int) int {
	return width/max(len(row), 2) - columnsGap
}

func sideBySide(row []progress.PoolStatus, width int, draw func(progress.PoolStatus, int) []paint.Line) []paint.Line {
	var lines []paint.Line
	column := columnWidth(row, width)
	for i, pool := range row {
		lines = paint.Beside(lines, 1+i*(column+columnsGap), draw(pool, column))
	}
	return lines
}

// slots counts the nodes that a pool has or is about to have.
func slots(pool progress.PoolStatus) int {
	if pool.State == "provisioning" {
		return max(len(pool.Nodes), pool.WantedNodes)
	}
	return len(pool.Nodes)
}

func tallest(row []progress.PoolStatus) int {
	most := 0
	for _, pool := range row {
		most = max(most, slots(pool))
	}
	return most
}

// poolsPanel draws the pools in at most height lines. It lists the nodes if they fit, and otherwise gives each a cell.
func (p *runPage) poolsPanel(width, height int) []paint.Line {
	rows, listed := p.poolRows(width), 0
	for _, row := range rows {
		listed += poolHead + tallest(row)
	}
	shown := rows[:min(len(rows), max((height-1)/(poolHead+1), 1))]
	var lines []paint.Line
	for _, row := range shown {
		lines = append(lines, sideBySide(row, width, func(pool progress.PoolStatus, column int) []paint.Line {
			if listed < height {
				return append(p.poolHeading(pool, column), p.nodeRows(pool, column, 0, slots(pool))...)
			}
			return append(p.poolHeading(pool, column), p.nodeCells(pool, column, (height-1)/len(shown)-poolHead)...)
		})...)
	}
	var note paint.Line
	if len(shown) < len(rows) {
		note = paint.Muted.Text("more under 3 Nodes")
	}
	return paint.Panel("Pools", note, lines, width, min(len(lines)+1, height))
}

func (p *runPage) poolHeading(pool progress.PoolStatus, width int) []paint.Line {
	role := paint.Accent.Text(string(pool.Role))
	name := paint.Strong.Name(pool.Name, min(paint.Plain.Text(pool.Name).Width(), width-role.Width()-1))
	pods := 0
	for _, node := range pool.Nodes {
		pods += node.Pods
	}
	state := paint.Plain.Text(display.Count(pods, "pod"))
	if pool.State != "running" {
		state = paint.Warn.Text(strings.Replace(pool.State, "provisioning", "creating", 1))
	} else if width >= 36 {
		state = paint.Plain.Text(display.Count(len(pool.Nodes), "node") + ", " + display.Count(pods, "pod"))
	}
	return []paint.Line{paint.Join(name, paint.Space(1), role), paint.Spread(paint.Muted.Text(pool.MachineType), state, width)}
}

func (p *runPage) nodeTone(node progress.NodeStatus) (paint.Tone, string) {
	switch {
	case !node.Ready:
		return p.fresh(paint.Bad), "✗"
	case node.Cordoned:
		return p.fresh(paint.Warn), "⊘"
	}
	return p.fresh(paint.Good), "●"
}

// nodeRows lists the slots of a pool from one index up to another.
func (p *runPage) nodeRows(pool progress.PoolStatus, width, from, to int) []paint.Line {
	var rows []paint.Line
	for i := from; i < min(to, slots(pool)); i++ {
		if i >= len(pool.Nodes) {
			rows = append(rows, paint.Muted.Text("○ on its way"))
			continue
		}
		node := pool.Nodes[i]
		tone, mark := p.nodeTone(node)
		zone := paint.Muted.Text(" " + node.Zone[strings.LastIndex(node.Zone, "-")+1:] + " ")
		load := paint.Join(zone, tone.Bar(node.Load, min(width/3, 16)), paint.Plain.Textf(" %3d", node.Pods))
		rows = append(rows, paint.Join(tone.Text(mark+" "), paint.Plain.Tail(node.Name, width-2-load.Width()), load))
	}
	return rows
}

// nodeCells draws a cell for each node, or for each few where there are more nodes than cells.
func (p *runPage) nodeCells(pool progress.PoolStatus, width, height int) []paint.Line {
	cells := max(width*height, 1)
	each := max((len(pool.Nodes)+cells-1)/cells, 1)
	var all paint.Line
	for nodes := range slices.Chunk(pool.Nodes, each) {
		all = append(all, p.nodeCell(nodes)...)
	}
	for range min((slots(pool)-len(pool.Nodes))/each, cells-len(all)) {
		all = append(all, paint.Muted.Text("○")...)
	}
	return slices.Collect(slices.Chunk(all, max(width, 1)))
}

// nodeCell is lowest only when no pod is left to move, however little the last ones request.
func (p *runPage) nodeCell(nodes []progress.NodeStatus) paint.Line {
	levels := []rune("▁▂▃▄▅▆▇█")
	worst, load, pods := nodes[0], 0.0, 0
	for _, node := range nodes {
		load, pods = load+node.Load/float64(len(nodes)), pods+node.Pods
		worst.Ready, worst.Cordoned = worst.Ready && node.Ready, worst.Cordoned || node.Cordoned
	}
	tone, mark := p.nodeTone(worst)
	switch {
	case !worst.Ready:
		return tone.Text(mark)
	case pods == 0:
		return tone.Text(string(levels[0]))
	}
	return tone.Text(string(levels[1+clamp(int(math.Round(load*6)), 6)]))
}

// nodesPanel lists every node that the filter leaves. Only the rows in view are drawn, and their pools' headings stay.
func (p *runPage) nodesPanel(width, height int) []paint.Line {
	type block struct {
		pools, matching []progress.PoolStatus
		start, height   int
	}
	var blocks []block
	total := 0
	for _, row := range p.poolRows(width) {
		b := block{pools: row, start: total}
		for _, pool := range row {
			b.matching = append(b.matching, p.narrowed(pool))
		}
		b.height = poolHead + tallest(b.matching)
		blocks, total = append(blocks, b), total+b.height
	}
	s := &p.scrolls[nodesTab]
	from, to := s.window(total, height-1)
	var lines []paint.Line
	for _, b := range blocks {
		if b.start >= to || b.start+b.height <= from {
			continue
		}
		first, i := max(from-b.start, 0), -1
		rows := sideBySide(b.pools, width, func(pool progress.PoolStatus, column int) []paint.Line {
			i++
			return append(p.poolHeading(pool, column), p.nodeRows(b.matching[i], column, first, to-b.start-poolHead)...)
		})
		lines = append(lines, paint.Fill(rows, b.height-first)...)
	}
	return paint.Panel("Nodes", s.position(), lines, width, height)
}

func (p *runPage) narrowed(pool progress.PoolStatus) progress.PoolStatus {
	if p.filter.active() {
		pool.WantedNodes = 0
		pool.Nodes = slices.DeleteFunc(slices.Clone(pool.Nodes), func(n progress.NodeStatus) bool { return !p.filter.matches(n.Name, n.Zone, pool.Name) })
	}
	return pool
}
