package values

import (
	"encoding/json"
	"math/big"
	"reflect"
	"strconv"
)

// A float64 holds every integer up to here, which has 16 digits.
const (
	largestExact = 1 << 53
	exactDigits  = 16
)

// numberIn returns nil unless v is a finite number. A float counts as its shortest spelling.
func numberIn(v reflect.Value) *big.Rat {
	var text string
	switch it := v.Interface().(type) {
	case json.Number:
		text = it.String()
	case *big.Int:
		text = it.String()
	default:
		switch {
		case v.CanInt():
			text = strconv.FormatInt(v.Int(), 10)
		case v.CanUint():
			text = strconv.FormatUint(v.Uint(), 10)
		case v.CanFloat():
			text = strconv.FormatFloat(v.Float(), 'g', -1, v.Type().Bits())
		}
	}
	number, _ := new(big.Rat).SetString(text)
	return number
}

// exactly gives a float64, as encoding/json does, but for an integer that is too large for one.
func exactly(number json.Number) any {
	whole, isWhole := new(big.Int).SetString(number.String(), 10)
	switch {
	case !isWhole || whole.CmpAbs(big.NewInt(largestExact)) <= 0:
		float, _ := number.Float64() // json.Unmarshal has accepted it.
		return float
	case whole.IsInt64():
		return whole.Int64()
	case whole.IsUint64():
		return whole.Uint64()
	}
	return whole
}

// mayHaveLargeInteger looks for a long run of digits that is no fraction.
func mayHaveLargeInteger(data []byte) bool {
	run := 0
	for i, b := range data {
		if b < '0' || b > '9' {
			run = 0
		} else if run++; run == exactDigits && (i < run || data[i-run] != '.') {
			return true
		}
	}
	return false
}
