package engine

import (
	"fmt"
	"reflect"
	"testing"
)

// A setting that is added to its struct and not handed on would silently do nothing.
func TestEverySettingReachesItsComponent(t *testing.T) {
	for _, test := range []struct {
		name string
		// from returns the struct of settings in a Config, and to the options made of it.
		from, to func(*Config) any
	}{
		{"bridge", func(c *Config) any { return &c.Bridges[0] }, func(c *Config) any { return &c.bridgeOptions()[0] }},
		{"auth", func(c *Config) any { return &c.Auth }, func(c *Config) any { return c.accessOptions() }},
	} {
		for field := range reflect.TypeOf(test.from(&Config{Bridges: make([]BridgeConfig, 1)})).Elem().Fields() {
			c := &Config{Bridges: make([]BridgeConfig, 1)}
			value := reflect.ValueOf(test.from(c)).Elem().FieldByIndex(field.Index)
			setNonZero(value)
			option := reflect.ValueOf(test.to(c)).Elem().FieldByName(field.Name)
			if got, want := fmt.Sprint(option), fmt.Sprint(value); got != want {
				t.Errorf("%s: %s is %s, and its component gets %s", test.name, field.Name, want, got)
			}
		}
	}
}

func setNonZero(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString("x")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		setNonZero(v.Index(0))
	case reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{"x": "x"}))
	case reflect.Struct:
		for _, field := range v.Fields() {
			setNonZero(field)
		}
	default:
		v.SetInt(1)
	}
}
