package engine

import "github.com/weirmq/weir/engine/internal/base/filewatch"

// LookAtFiles is for package engine_test.
func (c *Config) LookAtFiles() filewatch.State { return c.lookAtFiles() }
