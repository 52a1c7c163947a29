package live

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"cloud.google.com/go/container/apiv1/containerpb"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/live/compute"
	"poolmigrate/internal/machine"
)

// surveyor gathers Facts. The State is only read while it works.
type surveyor struct {
	*Client
	state  *cluster.State
	survey cluster.Survey
	calls  errgroup.Group

	mu    sync.Mutex
	facts cluster.Facts
}

// Survey fills the State's Facts and Groups. What cannot be read goes in Facts.Unread and is no error.
func (w *World) Survey(ctx context.Context, survey cluster.Survey) error {
	s := &surveyor{Client: w.client, state: w.state, survey: survey, facts: cluster.NewState(w.client.ref, w.state.Now).Facts}
	s.calls.SetLimit(mostCloudReads)
	s.calls.Go(func() error { s.permissions(ctx, w.watcher.kinds); return nil })
	s.facts.Identity = s.login.identity()
	s.versions(ctx)
	s.betaSettings(ctx)
	s.computeClasses(ctx)
	s.resourceQuotas(ctx)
	s.machines(ctx)
	s.quotas(ctx)
	s.ranges(ctx)
	s.reservations(ctx)
	s.disks(ctx)
	groups := s.hosts(ctx)
	if err := cmp.Or(s.calls.Wait(), context.Cause(ctx)); err != nil {
		return err
	}
	for _, k := range w.watcher.kinds {
		setUnread(&s.facts, k.topic, w.state.Facts.Unread[k.topic])
	}
	w.state.Facts = s.facts

	surveyed := map[string]bool{}
	for _, pool := range survey.Pools {
		surveyed[pool.GetName()] = true
	}
	w.poller.mu.Lock()
	w.poller.surveyed, w.poller.groups = surveyed, groups
	w.poller.mu.Unlock()
	if err := w.poller.read(ctx); err != nil {
		return explainCloud(err)
	}
	w.catchUp()
	return nil
}

// ask makes a read in the background and gives its answer to keep, which may change the Facts.
func ask[T any](ctx context.Context, s *surveyor, topic cluster.Topic, call func(context.Context) (T, error), keep func(T)) {
	s.calls.Go(func() error {
		answer, err := readCloud(ctx, call)
		if err != nil {
			s.unread(topic, s.explain(err))
			return nil
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		keep(answer)
		return nil
	})
}

// unread keeps the least of several reasons, so that the same cluster gives the same plan.
func (s *surveyor) unread(topic cluster.Topic, reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.facts.Unread[topic] = min(reason, cmp.Or(s.facts.Unread[topic], reason))
}

// inZones pairs each name that a surveyed pool gives with each of that pool's zones.
func (s *surveyor) inZones(namesOf func(*containerpb.NodeConfig) []string) []cluster.Zonal {
	var all []cluster.Zonal
	for _, pool := range s.survey.Pools {
		for _, zone := range s.state.Zones(pool) {
			for _, name := range namesOf(pool.GetConfig()) {
				if at := (cluster.Zonal{Zone: zone, Name: name}); name != "" && !slices.Contains(all, at) {
					all = append(all, at)
				}
			}
		}
	}
	return all
}

func (s *surveyor) versions(ctx context.Context) {
	ask(ctx, s, cluster.TopicVersions, func(ctx context.Context) (*containerpb.ServerConfig, error) {
		return s.gke.GetServerConfig(ctx, &containerpb.GetServerConfigRequest{Name: s.ref.Parent()})
	}, func(config *containerpb.ServerConfig) {
		for _, channel := range config.GetChannels() {
			if channel.GetChannel() == s.state.Cluster.GetReleaseChannel().GetChannel() {
				s.facts.ChannelVersions = cluster.NewestFirst(channel.GetValidVersions())
			}
		}
		if s.facts.Versions = cluster.NewestFirst(slices.Concat(config.GetValidNodeVersions(), s.facts.ChannelVersions)); len(s.facts.Versions) == 0 {
			s.facts.Unread[cluster.TopicVersions] = "GKE listed no node versions"
		}
	})
}

func (s *surveyor) machines(ctx context.Context) {
	if s.survey.AllMachines {
		for _, zone := range s.state.Zones(s.survey.Pools[0]) {
			ask(ctx, s, cluster.TopicMachineList, func(ctx context.Context) ([]cluster.Machine, error) { return s.compute.Machines(ctx, zone) },
				func(offered []cluster.Machine) {
					for _, m := range offered {
						s.facts.Machines[cluster.Zonal{Zone: zone, Name: m.Name}] = &m
					}
				})
		}
	}
	for _, at := range s.inZones(func(config *containerpb.NodeConfig) []string { return []string{config.GetMachineType()} }) {
		ask(ctx, s, cluster.TopicMachines, func(ctx context.Context) (*cluster.Machine, error) {
			found, err := s.compute.Machine(ctx, at)
			if fault, _ := cloudFault(err); fault == cluster.Gone && s.knowsMachines(ctx) {
				return nil, nil
			}
			return found, err
		}, func(found *cluster.Machine) { s.facts.Machines[at] = found })
	}
}

// knowsMachines asks for a type that is running, to tell "not offered" from an endpoint that answers 404 to everything.
func (s *surveyor) knowsMachines(ctx context.Context) bool {
	for _, name := range slices.Sorted(maps.Keys(s.state.Pools)) {
		spec := s.state.Pools[name].Spec
		if _, err := s.compute.Machine(ctx, cluster.Zonal{Zone: s.state.Zones(spec)[0], Name: spec.GetConfig().GetMachineType()}); err == nil {
			return true
		}
	}
	return false
}

func (s *surveyor) quotas(ctx context.Context) {
	ask(ctx, s, cluster.TopicQuotas, func(ctx context.Context) (map[string]cluster.Quota, error) {
		regional, err := s.compute.RegionQuotas(ctx, cluster.Region(s.ref.Location))
		if err != nil {
			return nil, err
		}
		// Only some projects have a quota across regions, so an error here is ignored.
		global, _ := s.compute.ProjectQuotas(ctx)
		quotas := map[string]cluster.Quota{}
		maps.Copy(quotas, global)
		maps.Copy(quotas, regional)
		return quotas, nil
	}, func(quotas map[string]cluster.Quota) { s.facts.Quotas = quotas })
}

func (s *surveyor) resourceQuotas(ctx context.Context) {
	s.calls.Go(func() error {
		quotas := map[string]cluster.PodQuota{}
		if _, err := eachListed(ctx, s.kube.CoreV1().RESTClient(), "resourcequotas", func(quota *corev1.ResourceQuota) {
			if quotas[quota.Namespace] == nil {
				quotas[quota.Namespace] = cluster.PodQuota{}
			}
			quotas[quota.Namespace].Add(quota)
		}); err != nil {
			s.unread(cluster.TopicResourceQuotas, withoutURL(err).Error())
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.facts.PodQuotas = quotas
		return nil
	})
}

func (s *surveyor) ranges(ctx context.Context) {
	subnetworks := map[string]bool{}
	for _, pool := range s.survey.Pools {
		subnetworks[cmp.Or(pool.GetNetworkConfig().GetSubnetwork(), s.state.Cluster.GetNetworkConfig().GetSubnetwork(), s.state.Cluster.GetSubnetwork())] = true
	}
	for subnetwork := range subnetworks {
		if subnetwork == "" {
			s.unread(cluster.TopicRanges, "GKE names no subnetwork for the cluster")
			continue
		}
		ask(ctx, s, cluster.TopicRanges, func(ctx context.Context) (map[cluster.RangeKey]cluster.Range, error) {
			return s.compute.Ranges(ctx, cluster.Region(s.ref.Location), subnetwork)
		}, func(ranges map[cluster.RangeKey]cluster.Range) { maps.Copy(s.facts.Ranges, ranges) })
	}
}

func (s *surveyor) reservations(ctx context.Context) {
	for _, at := range s.inZones(func(config *containerpb.NodeConfig) []string {
		return []string{machine.Reservation(&containerpb.NodePool{Config: config})}
	}) {
		ask(ctx, s, cluster.TopicReservations, func(ctx context.Context) (*cluster.Reservation, error) {
			return nilIfAbsent(s.compute.Reservation(ctx, at))
		}, func(reservation *cluster.Reservation) { s.facts.Reservations[at] = reservation })
	}
}

func nilIfAbsent[T any](found *T, err error) (*T, error) {
	if compute.Absent(err) {
		return nil, nil
	}
	return found, err
}

// disks reads the Compute disks of the pods that may have to move: those on the surveyed pools, and on temporary ones.
func (s *surveyor) disks(ctx context.Context) {
	handles := map[string]string{}
	for name, pool := range s.state.Pools {
		surveyed := slices.ContainsFunc(s.survey.Pools, func(spec *containerpb.NodePool) bool { return spec.GetName() == name })
		if !surveyed && pool.Spec.GetConfig().GetResourceLabels()[cluster.RunLabel] == "" {
			continue
		}
		for _, node := range s.state.NodesOf(name) {
			for _, pod := range s.state.PodsOn(node.Name) {
				for _, claim := range pod.Claims() {
					if volume := s.state.Claims[claim].Volume; s.state.Volumes[volume].Driver == machine.DiskDriver {
						handles[volume] = s.state.Volumes[volume].Handle
					}
				}
			}
		}
	}
	for volume, handle := range handles {
		ask(ctx, s, cluster.TopicDisks, func(ctx context.Context) (string, error) { return s.compute.DiskType(ctx, handle) },
			func(diskType string) { s.facts.DiskTypes[volume] = diskType })
	}
}
