-- Every instance runs this as it starts, one at a time.
SELECT pg_advisory_lock(1);

CREATE TABLE IF NOT EXISTS orders (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  customer bigint NOT NULL,
  cents integer NOT NULL,
  address text NOT NULL,
  paid boolean NOT NULL DEFAULT false
);
CREATE INDEX IF NOT EXISTS orders_by_customer ON orders (customer);

CREATE TABLE IF NOT EXISTS coupons (
  code text PRIMARY KEY,
  percent integer NOT NULL,
  remaining integer NOT NULL CHECK (remaining >= 0)
);

CREATE TABLE IF NOT EXISTS charges (order_id bigint NOT NULL, cents integer NOT NULL);

INSERT INTO orders (customer, cents, address)
SELECT (n + 4) / 5, 1000 + n, n || ' High Street' FROM generate_series(1, 10000) n
WHERE NOT EXISTS (SELECT FROM orders);

INSERT INTO coupons SELECT 'SAVE' || n, n, 100 FROM generate_series(1, 50) n
ON CONFLICT DO NOTHING;

SELECT pg_advisory_unlock(1);
