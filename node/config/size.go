package config

// ParseBytes reads a size as the keys do: 65536, 64KiB or 500MB.
func ParseBytes(text string) (int64, error) { return parseBytes(text) }
