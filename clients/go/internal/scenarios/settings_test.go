package scenarios

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"example.com/redisguard"
	"example.com/redisguard/internal/servertest"
)

const errorRate = 0.000000001

type millis int64

func (m millis) duration() time.Duration { return time.Duration(m) * time.Millisecond }

// given turns a zero that a scenario spells out into None, and a missing setting into zero.
func given[T int | millis](setting *T) T {
	if setting == nil {
		return 0
	}
	return cmp.Or(*setting, redisguard.None)
}

func givenTime(setting *millis) time.Duration {
	if given(setting) == redisguard.None {
		return redisguard.None
	}
	return given(setting).duration()
}

type clientSettings struct {
	Timeout             *millis
	OutageLoads         *int    `json:"outage_loads"`
	BackgroundRefreshes *int    `json:"background_refreshes"`
	WaitingConnections  *int    `json:"waiting_connections"`
	StartInOutage       bool    `json:"start_in_outage"`
	PendingWrites       *int    `json:"pending_writes"`
	Confirmations       *int    `json:"confirmations"`
	ReplicaWait         *millis `json:"replica_wait"`
	ConfirmWait         *millis `json:"confirm_wait"`
	ConfirmInterval     *millis `json:"confirm_interval"`
	LocalCache          int     `json:"local_cache"`
	AbsentTTL           *millis `json:"absent_ttl"`
	OutageServing       *millis `json:"outage_serving"`
}

func (s clientSettings) options(log *slog.Logger) redisguard.Options {
	return redisguard.Options{
		Timeout:             cmp.Or(givenTime(s.Timeout), servertest.Patience),
		OutageLoads:         given(s.OutageLoads),
		BackgroundRefreshes: given(s.BackgroundRefreshes),
		WaitingConnections:  given(s.WaitingConnections),
		StartInOutage:       s.StartInOutage,
		PendingWrites:       given(s.PendingWrites),
		Confirmations:       given(s.Confirmations),
		ReplicaWait:         givenTime(s.ReplicaWait),
		ConfirmWait:         givenTime(s.ConfirmWait),
		ConfirmInterval:     givenTime(s.ConfirmInterval),
		LocalCache:          s.LocalCache,
		AbsentTTL:           givenTime(s.AbsentTTL),
		OutageServing:       givenTime(s.OutageServing),
		Logger:              log,
	}
}

type cacheSettings struct {
	Prefix, Filter                             string
	Shards                                     *int
	Version                                    int
	TTL, Jitter, Early, Lease, Settle, Backoff *millis
	Stale                                      any
	NullTTL                                    *millis `json:"null_ttl"`
	MaxWait                                    *millis `json:"max_wait"`
	MaxStaleness                               *millis `json:"max_staleness"`
	LoadTimeout                                *millis `json:"load_timeout"`
	RefreshInline                              bool    `json:"refresh_inline"`
	OwnErrors                                  bool    `json:"own_errors"`
	Decodable, Probe                           bool
	FilterSource                               *struct {
		Capacity int64
		Every    millis
	} `json:"filter_source"`
}

// picky cannot decode "bad".
type picky struct{ redisguard.Raw[string] }

func (picky) Decode(data []byte) (string, error) {
	if string(data) == "bad" {
		return "", errors.New("bad value")
	}
	return string(data), nil
}

func (s cacheSettings) options(db *database) redisguard.CacheOptions[string, string] {
	options := redisguard.CacheOptions[string, string]{
		Prefix: cmp.Or(s.Prefix, "order:"), Filter: s.Filter, Shards: given(s.Shards), Version: s.Version,
		Codec: redisguard.Raw[string]{},
		TTL:   givenTime(s.TTL), Jitter: givenTime(s.Jitter), Early: givenTime(s.Early), NullTTL: givenTime(s.NullTTL),
		Lease: givenTime(s.Lease), Settle: givenTime(s.Settle), Backoff: givenTime(s.Backoff),
		MaxWait:       cmp.Or(givenTime(s.MaxWait), servertest.Patience),
		LoadTimeout:   givenTime(s.LoadTimeout),
		MaxStaleness:  givenTime(s.MaxStaleness),
		RefreshInline: s.RefreshInline,
	}
	if stale, isTime := s.Stale.(float64); isTime {
		options.Stale = givenTime(new(millis(stale)))
	} else if s.Stale == "forever" {
		options.Stale = redisguard.Forever
	}
	if s.OwnErrors {
		options.OwnErrors = func(err error) bool { return errors.Is(err, errOwn) }
	}
	if s.Decodable {
		options.Codec = picky{}
	}
	if s.Probe {
		options.Probe = db.probe
	}
	if source := s.FilterSource; source != nil {
		size := redisguard.FilterSize{Capacity: source.Capacity, ErrorRate: errorRate}
		options.FilterSource = &redisguard.FilterSource[string]{Size: size, Every: source.Every.duration(), Scan: db.scan}
	}
	return options
}

type loadSettings struct {
	Tags  []string
	TTL   *millis
	Store *bool
	Reads []string
}

func (s loadSettings) isTagging() bool { return s.Tags != nil || s.TTL != nil || s.Store != nil }
