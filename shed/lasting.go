package shed

import "math"

// A lasting route is one whose requests are long by nature, such as long polls or reports. They usually
// take over minLongRequest, and over longRise times as long as the service's quick requests. A quick
// route usually takes under minLongRequest, or under oddRise times as long as the quick requests. A route
// between the two, or whose usual latency is not known yet, is neither.
//
// The gate goes by the routes here, and not by a pool's mean latency, because a stall raises that mean.
// Long polls would then look like ordinary requests, and fill the limit.

var logMinLongRequest, logLongRise = math.Log(float64(minLongRequest)), math.Log(longRise)

// noteRouteLocked takes the route of an arriving request. It moves g.quickLatency towards the usual
// latency that a fifth of the requests are below, so that a rare health check does not set it.
func (g *Gate) noteRouteLocked(r *routeState) {
	const step = 1.0 / 16
	switch {
	case !r.known():
	case g.quickLatency == 0:
		g.quickLatency = r.usual
	case r.usual < g.quickLatency:
		g.quickLatency = max(g.quickLatency-4*step, r.usual)
	default:
		g.quickLatency = min(g.quickLatency+step, r.usual)
	}
}

func (g *Gate) isLastingLocked(r *routeState) bool {
	return r.usual > logMinLongRequest && r.usual > g.quickLatency+logLongRise && r.known()
}

func (g *Gate) isQuickLocked(r *routeState) bool {
	return r.known() && (r.usual <= logMinLongRequest || r.usual <= g.quickLatency+logOddRise)
}

// isExpectedLocked reports whether s may count as overdue from the start. That holds on a lasting route,
// while its lingerer has no more requests than have proved harmless. So an overload of the quick routes
// does not refuse the long polls beside them. It also holds on the lingerer's route if that has no usual
// latency, as when every poll ends with its caller hanging up.
func (g *Gate) isExpectedLocked(s *slot) bool {
	r := s.route
	if len(g.lingerers) == 0 || r.known() && (r.pool != g.first || !g.isLastingLocked(r)) {
		return false
	}
	l := g.lingererLocked(s)
	return l != nil && !l.hasGrown() && (r.known() || r == l.lastRoute)
}
