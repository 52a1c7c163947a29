package steps

import (
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// check confirms that the pool is still the one that was planned for, and at rest.
type check struct {
	migration
	from member
}

func (check) ID() string      { return "check" }
func (s check) Title() string { return "Check pool " + s.from.name }

func (s check) Commands(ref cluster.Ref) []string {
	return []string{gcloudPools(ref, "describe", s.from.name)}
}

func (s check) Next(in Input) Decision {
	if actions := in.Drain.Reattachments(s.Name, s.TemporaryName, s.FinalName); s.back && actions != nil {
		return Decision{Actions: actions, Waits: []drain.Wait{{Object: s.from.object(), Reason: "pods of an unfinished surge are going back to their ReplicaSets"}}}
	}
	if decision, waits := awaitOperation(in, s.from); waits {
		return decision
	}
	if s.back && s.Strategy == plan.InPlace {
		return done
	}
	for _, role := range []history.Role{history.Original, history.Temporary, history.Final} {
		if who := s.role(role); s.find(in, who).foreign {
			return haltForeign(who)
		}
	}
	if decision, halts := s.haltOnDrift(in, s.from); halts {
		return decision
	}
	return done
}
