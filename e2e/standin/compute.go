package standin

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/twin/cloud"
)

const computeRoot = "https://www.googleapis.com/compute/v1/"

// call is one Compute request, made while the cloud is held.
type call struct {
	*http.Request
	cloud *cloud.Cloud
}

// Compute serves the Compute routes under /compute/v1/, and the one of Cloud Billing.
func (s *Server) Compute() http.Handler {
	mux := http.NewServeMux()
	const zone, region = "/zones/{zone}", "/regions/{region}"
	route(s, mux, "projects", "GET ", getProject)
	route(s, mux, "regions", "GET "+region, getRegion)
	route(s, mux, "subnetworks", "GET "+region+"/subnetworks/{name}", getSubnetwork)
	route(s, mux, "machineTypes", "GET "+zone+"/machineTypes", listMachineTypes)
	route(s, mux, "machineTypes", "GET "+zone+"/machineTypes/{name}", getMachineType)
	route(s, mux, "instanceGroupManagers", "GET "+zone+"/instanceGroupManagers", listInstanceGroups)
	route(s, mux, "instanceGroupManagers", "GET "+zone+"/instanceGroupManagers/{name}", getInstanceGroup)
	route(s, mux, "instanceGroupManagers", "POST "+zone+"/instanceGroupManagers/{name}/listManagedInstances", listInstances)
	route(s, mux, "instanceGroupManagers", "POST "+zone+"/instanceGroupManagers/{name}/createInstances", createInstances)
	route(s, mux, "instanceGroupManagers", "POST "+zone+"/instanceGroupManagers/{name}/deleteInstances", deleteInstances)
	route(s, mux, "disks", "GET "+zone+"/disks/{name}", getDisk)
	route(s, mux, "disks", "GET "+region+"/disks/{name}", getDisk)
	route(s, mux, "reservations", "GET "+zone+"/reservations/{name}", getReservation)
	route(s, mux, "nodeTemplates", "GET "+region+"/nodeTemplates/{name}", getTemplate)
	route(s, mux, "nodeTypes", "GET "+zone+"/nodeTypes/{name}", getNodeType)
	route(s, mux, "nodeGroups", "GET "+zone+"/nodeGroups", listGroups)
	route(s, mux, "nodeGroups", "POST "+zone+"/nodeGroups", insertGroup)
	route(s, mux, "nodeGroups", "GET "+zone+"/nodeGroups/{name}", getGroup)
	route(s, mux, "nodeGroups", "PATCH "+zone+"/nodeGroups/{name}", patchGroup)
	route(s, mux, "nodeGroups", "DELETE "+zone+"/nodeGroups/{name}", deleteGroup)
	route(s, mux, "nodeGroups", "POST "+zone+"/nodeGroups/{name}/listNodes", listHosts)
	route(s, mux, "nodeGroups", "POST "+zone+"/nodeGroups/{name}/addNodes", addHosts)
	route(s, mux, "nodeGroups", "POST "+zone+"/nodeGroups/{name}/deleteNodes", removeHosts)
	route(s, mux, "operations", "GET "+zone+"/operations", listOperations)
	route(s, mux, "operations", "GET "+zone+"/operations/{name}", getOperation)
	mux.HandleFunc("GET /v1/services/6F81-5844-456A/skus", s.listSKUs)
	return mux
}

func route[Reply any](s *Server, mux *http.ServeMux, collection, pattern string, answer func(call) (Reply, error)) {
	method, rest, _ := strings.Cut(pattern, " ")
	mux.HandleFunc(method+" /compute/v1/projects/{project}"+rest, func(w http.ResponseWriter, r *http.Request) {
		if !s.count(collection) {
			http.NotFound(w, r)
			return
		}
		var reply Reply
		var err error
		s.With(func(c *cloud.Cloud) {
			if err = c.Outage(); err == nil && r.PathValue("project") != c.Ref().Project {
				err = call{Request: r}.notFound()
			}
			if err == nil {
				reply, err = answer(call{r, c})
			}
		})
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			writeComputeError(w, status.Convert(err))
			return
		}
		_ = json.NewEncoder(w).Encode(reply) // The client may have been killed.
	})
}

func writeComputeError(w http.ResponseWriter, refusal *status.Status) {
	type item struct {
		Reason  string `json:"reason"`
		Message string `json:"message"`
	}
	var body struct {
		Error struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
			Errors  []item `json:"errors"`
		} `json:"error"`
	}
	reason := map[codes.Code]string{
		codes.InvalidArgument: "invalid", codes.FailedPrecondition: "resourceNotReady", codes.Unauthenticated: "authError",
		codes.PermissionDenied: "forbidden", codes.NotFound: "notFound", codes.AlreadyExists: "alreadyExists",
	}[refusal.Code()]
	if strings.Contains(strings.ToLower(refusal.Message()), "quota") {
		reason = "quotaExceeded"
	}
	body.Error.Code, body.Error.Message = HTTPStatus(refusal.Code()), refusal.Message()
	body.Error.Errors = []item{{cmp.Or(reason, "backendError"), refusal.Message()}}
	w.WriteHeader(body.Error.Code)
	_ = json.NewEncoder(w).Encode(body) // The client may have been killed.
}

func (c call) resource() string { return strings.TrimPrefix(c.URL.Path, "/compute/v1/") }

func (c call) notFound() error {
	return status.Errorf(codes.NotFound, "The resource '%s' was not found", c.resource())
}

func (c call) zonal() cluster.Zonal {
	return cluster.Zonal{Zone: c.PathValue("zone"), Name: c.PathValue("name")}
}

// link is the URL of a resource of the project.
func (c call) link(words ...string) string {
	return computeRoot + "projects/" + c.PathValue("project") + "/" + path.Join(words...)
}

func (c call) quotas(global bool) []*compute.Quota {
	var list []*compute.Quota
	quotas := c.cloud.Facts().Quotas
	for _, metric := range slices.Sorted(maps.Keys(quotas)) {
		if strings.HasSuffix(metric, "_ALL_REGIONS") == global {
			list = append(list, &compute.Quota{Metric: metric, Limit: quotas[metric].Limit, Usage: quotas[metric].Usage})
		}
	}
	return list
}

func getProject(c call) (*compute.Project, error) {
	return &compute.Project{Name: c.PathValue("project"), Quotas: c.quotas(true)}, nil
}

func getRegion(c call) (*compute.Region, error) {
	return &compute.Region{Name: c.PathValue("region"), Status: "UP", Quotas: c.quotas(false)}, nil
}

func getSubnetwork(c call) (*compute.Subnetwork, error) {
	subnet := &compute.Subnetwork{Name: c.PathValue("name"), SelfLink: computeRoot + c.resource()}
	usage := &compute.SubnetworkUtilizationDetails{}
	ranges := c.cloud.Facts().Ranges
	for _, key := range slices.SortedFunc(maps.Keys(ranges), func(a, b cluster.RangeKey) int { return cmp.Compare(a.Name, b.Name) }) {
		r := ranges[key]
		switch {
		case key.Subnetwork != c.resource():
			continue
		case key.Name == "":
			subnet.IpCidrRange = r.CIDR
		default:
			subnet.SecondaryIpRanges = append(subnet.SecondaryIpRanges, &compute.SubnetworkSecondaryRange{RangeName: key.Name, IpCidrRange: r.CIDR})
		}
		usage.Ipv4Utilizations = append(usage.Ipv4Utilizations, &compute.SubnetworkUtilizationDetailsIPV4Utilization{
			RangeName: key.Name, TotalFreeIp: r.Free, TotalAllocatedIp: cloud.Addresses(r.CIDR) - r.Free,
		})
	}
	if subnet.IpCidrRange == "" {
		return nil, c.notFound()
	}
	if c.URL.Query().Get("views") == "WITH_UTILIZATION" {
		subnet.UtilizationDetails = usage
	}
	return subnet, nil
}

func (c call) machineType(name string) *compute.MachineType {
	m := c.cloud.Machine(c.PathValue("zone"), name)
	if m == nil {
		return nil
	}
	architecture := "X86_64"
	if m.Arm {
		architecture = "ARM64"
	}
	return &compute.MachineType{
		Name: m.Name, Zone: c.PathValue("zone"), GuestCpus: int64(m.CPUs), MemoryMb: int64(m.MemoryMiB), IsSharedCpu: m.SharedCore,
		Architecture: architecture, MaximumPersistentDisks: int64(machine.AttachLimit(*m) + 1),
	}
}

func getMachineType(c call) (*compute.MachineType, error) {
	if described := c.machineType(c.PathValue("name")); described != nil {
		return described, nil
	}
	return nil, c.notFound()
}

func listMachineTypes(c call) (*compute.MachineTypeList, error) {
	list := &compute.MachineTypeList{}
	for _, m := range machine.Catalog() {
		if described := c.machineType(m.Name); described != nil {
			list.Items = append(list.Items, described)
		}
	}
	return list, nil
}

func getDisk(c call) (*compute.Disk, error) {
	diskType := c.cloud.Facts().DiskTypes[c.PathValue("name")]
	if diskType == "" {
		return nil, c.notFound()
	}
	scope := path.Dir(path.Dir(c.resource()))
	return &compute.Disk{Name: c.PathValue("name"), Type: computeRoot + scope + "/diskTypes/" + diskType}, nil
}

func getReservation(c call) (*compute.Reservation, error) {
	r := c.cloud.Facts().Reservations[c.zonal()]
	if r == nil {
		return nil, c.notFound()
	}
	return &compute.Reservation{
		Name: c.PathValue("name"), Status: "READY", SpecificReservationRequired: true,
		SpecificReservation: &compute.AllocationSpecificSKUReservation{
			Count: int64(r.Count), InUseCount: int64(r.InUse),
			InstanceProperties: &compute.AllocationSpecificSKUAllocationReservedInstanceProperties{MachineType: r.MachineType},
		},
	}, nil
}

func (c call) decode(body any) error {
	if err := json.NewDecoder(c.Body).Decode(body); err != nil {
		return status.Errorf(codes.InvalidArgument, "Invalid JSON payload received: %v", err)
	}
	return nil
}
