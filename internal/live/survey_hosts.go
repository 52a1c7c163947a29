package live

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
)

const (
	groupNameKey = "compute.googleapis.com/node-group-name"
	anyGroup     = "*"
)

// hosts reads the templates of the sole-tenant groups that the plan touches, and returns the groups to be followed.
func (s *surveyor) hosts(ctx context.Context) []cluster.Zonal {
	names, err := s.groupNames(ctx)
	var groups map[cluster.Zonal]*cluster.Group
	if err == nil {
		groups, err = s.existingGroups(ctx, names)
	}
	if err != nil {
		s.unread(cluster.TopicHosts, cloudMessage(err))
		return nil
	}
	zones := map[string]string{}
	for _, name := range names {
		for _, template := range s.survey.Templates {
			if slices.Contains(s.survey.Groups, name) || zones[template] == "" {
				zones[template] = name.Zone
			}
		}
	}
	for name, group := range groups {
		zones[group.Template] = name.Zone
	}
	for _, template := range slices.Sorted(maps.Keys(zones)) {
		s.template(ctx, cluster.Zonal{Zone: zones[template], Name: template})
	}
	return names
}

// existingGroups is stricter than readGroups: until Compute has shown that it knows of hosts, a bare 404 is a failure.
func (s *surveyor) existingGroups(ctx context.Context, names []cluster.Zonal) (map[cluster.Zonal]*cluster.Group, error) {
	groups := map[cluster.Zonal]*cluster.Group{}
	var bareNotFound error
	for _, name := range names {
		group, err := readCloud(ctx, func(ctx context.Context) (*cluster.Group, error) { return nilIfAbsent(s.compute.Group(ctx, name)) })
		switch fault, _ := cloudFault(err); {
		case group != nil:
			groups[name] = group
		case fault == cluster.Gone:
			bareNotFound = err
		case err != nil:
			return nil, err
		}
	}
	if bareNotFound != nil && len(groups) == 0 && !s.knowsTemplates(ctx, names[0].Zone) {
		return nil, bareNotFound
	}
	return groups, nil
}

func (s *surveyor) knowsTemplates(ctx context.Context, zone string) bool {
	return slices.ContainsFunc(s.survey.Templates, func(name string) bool {
		_, err := s.compute.Template(ctx, cluster.Zonal{Zone: zone, Name: name})
		return err == nil
	})
}

func (s *surveyor) template(ctx context.Context, at cluster.Zonal) {
	ask(ctx, s, cluster.TopicHosts, func(ctx context.Context) (*cluster.HostTemplate, error) {
		template, err := nilIfAbsent(s.compute.Template(ctx, at))
		if template == nil {
			return nil, err
		}
		sized, err := s.compute.SizeHosts(ctx, at.Zone, *template)
		if err != nil && !transient(err) {
			// The size can still be had from the type's name, or from the hosts.
			return template, nil
		}
		return sized, err
	}, func(template *cluster.HostTemplate) { s.facts.Templates[at.Name] = template })
}

// groupNames takes all groups of a zone for a pool with affinities, since those can select by a template's labels.
func (s *surveyor) groupNames(ctx context.Context) ([]cluster.Zonal, error) {
	all := slices.Concat(s.survey.Groups, s.inZones(namedGroups))
	for _, at := range s.inZones(func(config *containerpb.NodeConfig) []string {
		if len(config.GetSoleTenantConfig().GetNodeAffinities()) == 0 {
			return nil
		}
		return []string{anyGroup}
	}) {
		names, err := readCloud(ctx, func(ctx context.Context) ([]string, error) { return s.compute.GroupNames(ctx, at.Zone) })
		if err != nil && len(all) == 0 {
			return nil, err
		}
		for _, name := range names {
			all = append(all, cluster.Zonal{Zone: at.Zone, Name: name})
		}
	}
	slices.SortFunc(all, func(a, b cluster.Zonal) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(all), nil
}

func namedGroups(config *containerpb.NodeConfig) []string {
	for _, affinity := range config.GetSoleTenantConfig().GetNodeAffinities() {
		if affinity.GetKey() == groupNameKey && affinity.GetOperator() == containerpb.SoleTenantConfig_NodeAffinity_IN {
			return affinity.GetValues()
		}
	}
	return []string{config.GetNodeGroup()}
}
