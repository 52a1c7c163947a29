package live

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/api/googleapi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"poolmigrate/internal/cluster"
)

// betaPool is the part of a NodePool that only GKE's v1beta1 API has. A clone that is made through v1 would lack it.
type betaPool struct {
	Config struct {
		EphemeralStorageConfig struct{ LocalSsdCount int }
		HostMaintenancePolicy  map[string]json.RawMessage
	}
	NetworkConfig struct {
		NetworkPerformanceConfig     struct{ ExternalIPEgressBandwidthTier string }
		AdditionalNodeNetworkConfigs []struct{ StackType string }
	}
}

func (p betaPool) settings() []string {
	network := p.NetworkConfig
	var settings []string
	for field, set := range map[string]bool{
		"config.ephemeralStorageConfig":                                        p.Config.EphemeralStorageConfig.LocalSsdCount > 0,
		"config.hostMaintenancePolicy":                                         len(p.Config.HostMaintenancePolicy) > 0,
		"networkConfig.networkPerformanceConfig.externalIpEgressBandwidthTier": network.NetworkPerformanceConfig.ExternalIPEgressBandwidthTier != "",
		"networkConfig.additionalNodeNetworkConfigs.stackType": slices.ContainsFunc(network.AdditionalNodeNetworkConfigs,
			func(extra struct{ StackType string }) bool { return extra.StackType != "" }),
	} {
		if set {
			settings = append(settings, field)
		}
	}
	slices.Sort(settings)
	return settings
}

func (s *surveyor) betaSettings(ctx context.Context) {
	s.facts.BetaSettings = map[string][]string{}
	for name := range s.state.Pools {
		if slices.ContainsFunc(s.survey.Pools, func(spec *containerpb.NodePool) bool { return spec.GetName() == name }) {
			ask(ctx, s, cluster.TopicBetaSettings, func(ctx context.Context) (betaPool, error) { return s.readBetaPool(ctx, name) },
				func(pool betaPool) { s.facts.BetaSettings[name] = pool.settings() })
		}
	}
}

func (c *Client) readBetaPool(ctx context.Context, name string) (betaPool, error) {
	var pool betaPool
	ctx, cancel := context.WithTimeout(ctx, slowestPoll)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.restBase.JoinPath(c.ref.PoolPath(name)).String(), nil)
	if err != nil {
		return pool, err
	}
	request.Header.Set("User-Agent", userAgent)
	response, err := c.rest.Do(request)
	if err != nil && c.standIn {
		// A stand-in may speak only gRPC, which no second try would change.
		return pool, status.Error(codes.Unimplemented, "the loopback endpoint does not serve v1beta1")
	} else if err != nil {
		return pool, err
	}
	defer response.Body.Close()
	if err := googleapi.CheckResponse(response); err != nil {
		return pool, err
	}
	return pool, json.NewDecoder(response.Body).Decode(&pool)
}

// computeClasses finds the pools that GKE's ComputeClasses list by name. An older cluster has no such resource.
func (s *surveyor) computeClasses(ctx context.Context) {
	s.calls.Go(func() error {
		var list struct {
			Items []struct {
				Metadata struct{ Name string }
				Spec     struct {
					Priorities []struct{ NodePools []string }
				}
			}
		}
		body, err := s.readJSON(ctx, "/apis/cloud.google.com/v1/computeclasses")
		if err == nil {
			err = json.Unmarshal(body, &list)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			s.unread(cluster.TopicComputeClasses, withoutURL(err).Error())
		}
		classes := map[string][]string{}
		for _, class := range list.Items {
			for _, priority := range class.Spec.Priorities {
				for _, pool := range priority.NodePools {
					classes[pool] = slices.Compact(append(classes[pool], class.Metadata.Name))
				}
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.facts.ComputeClasses = classes
		return nil
	})
}
