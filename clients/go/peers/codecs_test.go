package peers

import (
	"context"
	"database/sql"
	"errors"
	"math/big"
	"strings"
	"testing"
	"time"

	"example.com/redisguard"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/shopspring/decimal"
	"github.com/vmihailenco/msgpack/v5"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"gorm.io/gorm"
)

func store[V any](t *testing.T, codec redisguard.Codec[V], value V) error {
	_, err := newCache(t, codec).Get(t.Context(), 1, func(context.Context, int) (V, error) { return value, nil })
	return err
}

type packed[V any] struct{}

func (packed[V]) Encode(value V) ([]byte, error) { return msgpack.Marshal(value) }
func (packed[V]) Decode(data []byte) (value V, err error) {
	err = msgpack.Unmarshal(data, &value)
	return value, err
}

type protobuf struct{}

func (protobuf) Encode(value *structpb.Struct) ([]byte, error) { return proto.Marshal(value) }
func (protobuf) Decode(data []byte) (*structpb.Struct, error) {
	value := new(structpb.Struct)
	return value, proto.Unmarshal(data, value)
}

func TestTheUsualColumnTypesAreStored(t *testing.T) {
	now := time.Now()
	check(t, store(t, nil, struct {
		gorm.Model
		Key           uuid.UUID
		Price, Unset  decimal.Decimal
		Note, Nothing sql.NullString
		Paid          pgtype.Timestamptz
		Name          pgtype.Text
		Total         pgtype.Numeric
	}{
		Model: gorm.Model{ID: 1, CreatedAt: now, DeletedAt: gorm.DeletedAt{Time: now, Valid: true}},
		Key:   uuid.New(), Price: decimal.RequireFromString("19.90"), Note: sql.NullString{String: "gift", Valid: true},
		Paid: pgtype.Timestamptz{Time: now, Valid: true}, Name: pgtype.Text{String: "Ada", Valid: true},
		Total: pgtype.Numeric{Int: big.NewInt(1990), Exp: -2, Valid: true},
	}))
}

func TestOtherCodecsAreCheckedByTheSameRule(t *testing.T) {
	message, err := structpb.NewStruct(map[string]any{"id": 7, "items": []any{"tea"}})
	check(t, err)
	check(t, store(t, protobuf{}, message))
	check(t, store(t, packed[map[string]any]{}, map[string]any{"id": 1 << 60, "n": 7, "at": time.Now(), "key": []byte{0xff}}))
	type user struct{ Name, token string }
	if err := store(t, packed[user]{}, user{"Ada", "x"}); !errors.Is(err, redisguard.ErrNotStorable) || !strings.Contains(err.Error(), "value.token") {
		t.Errorf("got %v", err)
	}
}
