package redisguard

import (
	"testing"
	"time"

	"example.com/redisguard/internal/link"
)

func TestAReplyIsNotServedIfAnythingOvertookIt(t *testing.T) {
	for name, event := range map[string]func(*localCache){
		"nothing": func(l *localCache) { l.Forget("other") },
		"a write": func(l *localCache) { l.Forget("key") },
		"a flush": (*localCache).ForgetAll,
		"a tag":   (*localCache).forgetTagged,
	} {
		local := newLocalCache(Options{LocalCache: 10, AbsentTTL: time.Hour})
		ticket := local.begin("key")
		event(local)
		local.end(ticket, local.entryOf(&answer{outcome: outcome{status: Hit}, time: Forever, isTagged: true}, new(link.Tracked)))
		if isServed := local.get("key") != nil; isServed != (name == "nothing") || len(local.tickets) > 0 {
			t.Errorf("after %s: served is %t, with %d tickets left", name, isServed, len(local.tickets))
		}
	}
}
