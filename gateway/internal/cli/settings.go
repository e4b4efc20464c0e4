package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cast"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

// loadSettings gives each flag that was left out its value from a POSTERN_ variable,
// or else from the --config file.
func loadSettings(flags *pflag.FlagSet) error {
	v := viper.New()
	v.SetEnvPrefix("POSTERN")
	v.SetEnvKeyReplacer(strings.NewReplacer("-", "_"))
	v.AllowEmptyEnv(true)
	v.AutomaticEnv()
	if err := v.BindPFlag("config", flags.Lookup("config")); err != nil {
		return err
	}
	file := v.GetString("config")
	if err := readSettingsFile(v, file, flags); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	var faults []error
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed || !v.IsSet(flag.Name) {
			return
		}
		source := "POSTERN_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if _, set := os.LookupEnv(source); !set {
			source = file + ": " + flag.Name
		}
		if err := setFlag(flag, v.Get(flag.Name)); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", source, err))
		}
	})
	return errors.Join(faults...)
}

func readSettingsFile(v *viper.Viper, file string, flags *pflag.FlagSet) error {
	if file == "" {
		return nil
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return errors.Unwrap(err) // the caller names the file
	}
	v.SetConfigType("yaml")
	if err := v.ReadConfig(bytes.NewReader(content)); err != nil {
		return err
	}
	for _, key := range v.AllKeys() {
		if flags.Lookup(key) == nil {
			return fmt.Errorf("unknown setting %q: the keys are the flags' names", key)
		}
	}
	return nil
}

func setFlag(flag *pflag.Flag, value any) error {
	list, isList := flag.Value.(pflag.SliceValue)
	if items, ok := value.([]any); ok && isList {
		return list.Replace(cast.ToStringSlice(items))
	}
	text, err := cast.ToStringE(value)
	if err != nil || flag.Value.Set(text) != nil {
		return fmt.Errorf("%q is not a valid %s", fmt.Sprint(value), flag.Value.Type())
	}
	return nil
}
