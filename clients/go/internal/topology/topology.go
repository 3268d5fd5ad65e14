// Package topology reads CLUSTER NODES.
package topology

import (
	"net"
	"slices"
	"strings"
)

// Primary is a node that can hold keys.
type Primary struct{ ID, IP, Hostname, Port string }

// Address names the node as the driver names the one that listed it: by host name or by IP.
func (p Primary) Address(origin string) string {
	originHost, _, _ := net.SplitHostPort(origin) // Without one, the IP is right.
	originIP, host := net.ParseIP(originHost), p.IP
	switch {
	case originHost == "":
	case originIP == nil && p.Hostname != "":
		host = p.Hostname
	case p.IP == "" || net.ParseIP(p.IP).IsLoopback() && !originIP.IsLoopback():
		host = originHost
	}
	return net.JoinHostPort(host, p.Port)
}

// Parse reads lines of `id ip:port@bus[,hostname] flags`, five more fields, and the slots.
func Parse(nodes string) (found []Primary) {
	for line := range strings.Lines(nodes) {
		fields := strings.Fields(line)
		if len(fields) < 8 {
			continue
		}
		flags := strings.Split(fields[2], ",")
		// One that has been failed over stays listed as a primary until it is back.
		isGone := (slices.Contains(flags, "fail") || slices.Contains(flags, "noaddr")) && len(fields) == 8
		names := append(strings.Split(fields[1], ","), "")
		address, _, _ := strings.Cut(names[0], "@")
		if colon := strings.LastIndex(address, ":"); colon >= 0 && slices.Contains(flags, "master") && !isGone {
			found = append(found, Primary{fields[0], address[:colon], names[1], address[colon+1:]})
		}
	}
	return found
}

// OwnSlots returns the id and the slots of the node that gave this listing.
func OwnSlots(nodes string) string {
	for line := range strings.Lines(nodes) {
		if fields := strings.Fields(line); len(fields) >= 8 && strings.HasPrefix(fields[2], "myself,") {
			return strings.Join(slices.Delete(fields, 1, 8), " ")
		}
	}
	return ""
}
