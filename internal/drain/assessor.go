package drain

import (
	"fmt"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
)

// Assessor assesses the workloads of one State. It indexes the Services and autoscalers, since going through all of
// them for every workload would make a large cluster quadratic.
type Assessor struct {
	state   *cluster.State
	indexed time.Time
	// byHash are the Services that select on the template hash.
	byHash []cluster.Key
	// minimums are those of the autoscalers, by the ID of their target.
	minimums map[string]int
}

// An index that is younger than this is used as it is.
const indexLife = 2 * time.Second

// NewAssessor returns an Assessor that follows the state.
func NewAssessor(state *cluster.State) *Assessor { return &Assessor{state: state} }

func (x *Assessor) hashSelector(w *cluster.Workload) string {
	if x.state.Now.Sub(x.indexed) >= indexLife {
		x.indexed, x.byHash = x.state.Now, nil
		for key, service := range x.state.Services {
			if service.Selector[cluster.TemplateHashLabel] != "" {
				x.byHash = append(x.byHash, key)
			}
		}
	}
	var names []string
	for _, key := range x.byHash {
		if key.Namespace == w.Namespace && selectsAny(x.state.Services[key].Selector, w) {
			names = append(names, key.Name)
		}
	}
	if names == nil {
		return ""
	}
	return fmt.Sprintf("Service %s selects on %s, which a surge removes", slices.Min(names), cluster.TemplateHashLabel)
}

// minReplicas reads the autoscalers once: only a review asks, and its state stands still.
func (x *Assessor) minReplicas(w *cluster.Workload, replicas int) int {
	if x.minimums == nil {
		x.minimums = map[string]int{}
		for key, hpa := range x.state.Autoscalers {
			x.minimums[cluster.ObjectID(key.Namespace, hpa.TargetKind, hpa.TargetName)] = max(hpa.MinReplicas, 1)
		}
	}
	if minimum, scaled := x.minimums[w.ID()]; scaled {
		return min(replicas, minimum)
	}
	return replicas
}
