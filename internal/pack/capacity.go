package pack

import (
	"math"

	"poolmigrate/internal/cluster"
)

// Capacity is what a pool has, and how much of it the pods request.
type Capacity struct {
	MachineType string `json:"machineType"`
	// Nodes, CPUs and MemoryGiB are over all zones.
	Nodes     int     `json:"nodes"`
	CPUs      int     `json:"cpus"`
	MemoryGiB float64 `json:"memoryGiB"`
	// CPUPercent and MemoryPercent are the requests, with those of DaemonSets, against what the nodes offer to pods.
	CPUPercent    int `json:"cpuPercent"`
	MemoryPercent int `json:"memoryPercent"`
}

// Room is the sums of a Shape. It keeps no hold on the State.
type Room struct {
	Machine cluster.Machine
	// allocatable and perNode, the requests of the agents, are of one node.
	allocatable, perNode, pods cluster.Resources
}

// Capacity is that of this many nodes over all zones.
func (r Room) Capacity(nodes int) Capacity {
	n := int64(nodes)
	percent := func(pods, perNode, allocatable int64) int {
		if n*allocatable <= 0 {
			return 0
		}
		return int(math.Round(100 * float64(pods+n*perNode) / float64(n*allocatable)))
	}
	return Capacity{
		MachineType: r.Machine.Name, Nodes: nodes, CPUs: nodes * r.Machine.CPUs, MemoryGiB: math.Round(float64(nodes*r.Machine.MemoryMiB)/1024*10) / 10,
		CPUPercent:    percent(r.pods.MilliCPU, r.perNode.MilliCPU, r.allocatable.MilliCPU),
		MemoryPercent: percent(r.pods.Memory, r.perNode.Memory, r.allocatable.Memory),
	}
}

// Waste is the share of the machines' CPU and memory that the pods leave unused, on average. What the system and the
// DaemonSets take is waste too, since fewer nodes would need less of it.
func (r Room) Waste(nodes int) float64 {
	cpu := float64(r.pods.MilliCPU) / float64(nodes*r.Machine.CPUs*1000)
	memory := float64(r.pods.Memory) / (float64(nodes*r.Machine.MemoryMiB) * (1 << 20))
	return 1 - (cpu+memory)/2
}
