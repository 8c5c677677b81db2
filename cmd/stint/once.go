package main

import (
	"errors"

	"github.com/spf13/pflag"
)

// onlyOnce makes it an error to repeat a flag, where the last would win and a
// person would expect all to apply.
func onlyOnce(flags *pflag.FlagSet, name, wayOut string) {
	flag := flags.Lookup(name)
	flag.Value = &onceValue{Value: flag.Value, flag: flag, wayOut: wayOut}
}

type onceValue struct {
	pflag.Value
	flag   *pflag.Flag
	wayOut string
}

func (v *onceValue) Set(text string) error {
	if v.flag.Changed {
		return errors.New("the flag is given twice; " + v.wayOut)
	}
	return v.Value.Set(text)
}
