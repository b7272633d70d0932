// Package script passes JSON values to and from the Lua scripts that Argo CD and Karmada run.
package script

import lua "github.com/yuin/gopher-lua"

// ToLua converts a decoded JSON value.
func ToLua(vm *lua.LState, value any) lua.LValue {
	table := vm.NewTable()
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			table.RawSetString(key, ToLua(vm, item))
		}
	case []any:
		for _, item := range value {
			table.Append(ToLua(vm, item))
		}
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case float64:
		return lua.LNumber(value)
	case bool:
		return lua.LBool(value)
	default:
		return lua.LNil
	}
	return table
}

// FromLua is the inverse of [ToLua]. An empty table could be an object or a list, and becomes nil.
func FromLua(value lua.LValue) any {
	switch value := value.(type) {
	case lua.LString:
		return string(value)
	case lua.LNumber:
		return float64(value)
	case lua.LBool:
		return bool(value)
	case *lua.LTable:
		var list []any
		object := map[string]any{}
		value.ForEach(func(key, item lua.LValue) {
			if key.Type() == lua.LTNumber {
				list = append(list, FromLua(item))
			} else {
				object[key.String()] = FromLua(item)
			}
		})
		if len(object) > 0 {
			return object
		}
		if len(list) > 0 {
			return list
		}
	}
	return nil
}
