package machine

import "poolmigrate/internal/cluster"

// family holds what the predefined types of one family share.
type family struct {
	// gibPerCPU is keyed by class, the second word of a type's name.
	gibPerCPU map[string]float64
	sizes     []int
}

func classes(highCPU, standard, highMemory float64) map[string]float64 {
	return map[string]float64{"highcpu": highCPU, "standard": standard, "highmem": highMemory}
}

var standardOnly = map[string]float64{"standard": 4}

var families = map[string]family{
	"e2":  {classes(1, 4, 8), []int{2, 4, 8, 16}},
	"n1":  {classes(0.9, 3.75, 6.5), []int{2, 4, 8, 16, 32, 64, 96}},
	"n2":  {classes(1, 4, 8), []int{2, 4, 8, 16, 32, 48, 64, 80, 96}},
	"n2d": {classes(1, 4, 8), []int{2, 4, 8, 16, 32, 48, 64, 80, 96}},
	"n4":  {classes(2, 4, 8), []int{2, 4, 8, 16, 32, 48, 64, 80}},
	"n4a": {classes(2, 4, 8), []int{1, 2, 4, 8, 16, 32, 48, 64}},
	"n4d": {classes(2, 4, 8), []int{2, 4, 8, 16, 32, 48, 64, 80, 96}},
	"c2":  {standardOnly, []int{4, 8, 16, 30, 60}},
	"c2d": {classes(2, 4, 8), []int{2, 4, 8, 16, 32, 56, 112}},
	"c3":  {classes(2, 4, 8), []int{4, 8, 22, 44, 88, 176}},
	"c3d": {classes(2, 4, 8), []int{4, 8, 16, 30, 60, 90, 180}},
	"c4":  {classes(2, 3.75, 7.75), []int{2, 4, 8, 16, 32, 48, 96, 192}},
	"c4a": {classes(2, 4, 8), []int{1, 2, 4, 8, 16, 32, 48, 64, 72}},
	"c4d": {classes(1.875, 3.875, 7.875), []int{2, 4, 8, 16, 32, 48, 64, 96}},
	"t2a": {standardOnly, []int{1, 2, 4, 8, 16, 32, 48}},
	"t2d": {standardOnly, []int{1, 2, 4, 8, 16, 32, 48, 60}},
	"g2":  {standardOnly, []int{4, 8, 12, 16, 32}},
}

// irregular are the types that the table of families leaves out.
var irregular = map[string]cluster.Machine{
	"e2-micro":       {CPUs: 2, MemoryMiB: 1 << 10, SharedCore: true},
	"e2-small":       {CPUs: 2, MemoryMiB: 2 << 10, SharedCore: true},
	"e2-medium":      {CPUs: 2, MemoryMiB: 4 << 10, SharedCore: true},
	"e2-standard-32": {CPUs: 32, MemoryMiB: 128 << 10},
	"e2-highcpu-32":  {CPUs: 32, MemoryMiB: 32 << 10},
	"n1-standard-1":  {CPUs: 1, MemoryMiB: 3840},
	"a2-highgpu-1g":  {CPUs: 12, MemoryMiB: 85 << 10},
	"a2-highgpu-2g":  {CPUs: 24, MemoryMiB: 170 << 10},
}
