//go:build !linux

package serve

func shedStartUp() {}
