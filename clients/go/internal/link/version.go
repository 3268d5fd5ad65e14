package link

import "fmt"

// oldestModule is 0.2.0, as the server numbers it.
const oldestModule = 200

// checkVersion takes HELLO's fields. A missing module shows at the first command.
func checkVersion(hello map[any]any) error {
	modules, _ := hello["modules"].([]any)
	for _, module := range modules {
		fields := fieldsOf(module)
		if version, _ := fields["ver"].(int64); fields["name"] == "guard" && version < oldestModule {
			return fmt.Errorf("redisguard: the server has redis-guard 0.%d.%d, and this client needs 0.2.0 or later: %w",
				version/100, version%100, ErrModuleTooOld)
		}
	}
	return nil
}

// fieldsOf reads a map, which RESP2 sends as a flat array.
func fieldsOf(reply any) map[any]any {
	if fields, ok := reply.(map[any]any); ok {
		return fields
	}
	items, _ := reply.([]any)
	fields := make(map[any]any)
	for i := 0; i+1 < len(items); i += 2 {
		fields[items[i]] = items[i+1]
	}
	return fields
}
