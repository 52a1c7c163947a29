package cluster

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Device is one that a driver offers through Dynamic Resource Allocation.
type Device struct{ Driver, Pool, Name string }

// DeviceClaim is an allocated ResourceClaim.
type DeviceClaim struct {
	Devices     []Device
	ReservedFor []types.UID
}

// DeviceSlice is a ResourceSlice. Node is empty if its devices are not those of one node.
type DeviceSlice struct {
	Node    string
	Devices []Device
}

// DevicesOf counts, by driver, the devices of its own node that a pod holds.
func (s *State) DevicesOf(pod *Pod) map[string]int {
	if len(pod.Spec.ResourceClaims) == 0 {
		return nil
	}
	held := map[string]int{}
	for _, claim := range s.DeviceClaims {
		if !slices.Contains(claim.ReservedFor, pod.UID) {
			continue
		}
		for _, slice := range s.DeviceSlices {
			for _, device := range claim.Devices {
				if slice.Node == pod.Node && slices.Contains(slice.Devices, device) {
					held[device.Driver]++
				}
			}
		}
	}
	return held
}

// FreeDevices counts the devices that no claim holds, by node and driver.
func (s *State) FreeDevices() map[string]map[string]int {
	allocated := map[Device]bool{}
	for _, claim := range s.DeviceClaims {
		for _, device := range claim.Devices {
			allocated[device] = true
		}
	}
	free := map[string]map[string]int{}
	for _, slice := range s.DeviceSlices {
		if free[slice.Node] == nil {
			free[slice.Node] = map[string]int{}
		}
		for _, device := range slice.Devices {
			if !allocated[device] {
				free[slice.Node][device.Driver]++
			}
		}
	}
	return free
}
