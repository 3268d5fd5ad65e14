package memory

// filters are exact sets.
type filters struct{ live, builds map[string]*filter }

type filter struct {
	ids                map[string]bool
	token              string
	committedAt, trust int64
}

func (f *filters) lacks(name, id string, now int64) bool {
	live := f.live[name]
	return live != nil && now-live.committedAt < live.trust && !live.ids[id]
}

func (f *filters) add(name, id string) {
	for _, it := range []*filter{f.live[name], f.builds[name]} {
		if it != nil {
			it.ids[id] = true
		}
	}
}

// reserve returns nil while another build is under way.
func (f *filters) reserve(c call) any {
	token := c.text("TOKEN")
	if f.builds[c.key()] == nil {
		f.builds[c.key()] = &filter{ids: map[string]bool{}, token: token}
	}
	if f.builds[c.key()].token != token {
		return nil
	}
	return token
}

func (f *filters) claim(c call) []any {
	if live := f.live[c.key()]; live != nil && !c.has("FORCE") {
		if left := live.committedAt + min(live.trust, c.number("EVERY", 0)) - c.now; left > 0 {
			return []any{"CURRENT", nil, left}
		}
	}
	if token := f.reserve(c); token != nil {
		return []any{"BUILD", token, 0}
	}
	return []any{"BUSY", nil, 1000}
}

func (f *filters) load(c call) int {
	if build := f.builds[c.key()]; build != nil && build.token == c.words[1] {
		for _, id := range c.words[2:] {
			build.ids[id] = true
		}
	}
	return 0
}

func (f *filters) endBuild(c call, commits bool) int {
	build := f.builds[c.key()]
	if build == nil || build.token != c.words[1] {
		return 0
	}
	delete(f.builds, c.key())
	if commits {
		build.committedAt, build.trust = c.now, c.number("TRUST", forever)
		f.live[c.key()] = build
	}
	return 1
}
