-- plain
CREATE TYPE mood AS ENUM ('new', 'paid');
CREATE TABLE orders (id bigint PRIMARY KEY, version int DEFAULT 0, note varchar(20) DEFAULT 'note', state mood DEFAULT 'new')

-- partitioned
CREATE TYPE mood AS ENUM ('new', 'paid');
CREATE TABLE orders (id bigint PRIMARY KEY, version int DEFAULT 0, note varchar(20) DEFAULT 'note', state mood DEFAULT 'new', memo text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (100);
CREATE TABLE mid PARTITION OF orders FOR VALUES FROM (100) TO (300);
CREATE TABLE high PARTITION OF orders FOR VALUES FROM (300) TO (400)

VACUUM FULL orders

VACUUM (FREEZE, ANALYZE) orders

CLUSTER orders USING orders_pkey

REINDEX TABLE orders

CREATE INDEX ON orders (version)

ALTER TABLE orders ADD extra_$U int DEFAULT $N

ALTER TABLE orders ADD random_$U float DEFAULT random()

ALTER TABLE orders ALTER note TYPE varchar(3$N)

ALTER TABLE orders ALTER note TYPE varchar(20) USING left('$U' || note, 12)

ALTER TABLE orders ALTER version TYPE bigint USING version + $N

ALTER TABLE orders ADD fresh varchar(20) DEFAULT '$U'
ALTER TABLE orders RENAME note TO note_$U; ALTER TABLE orders RENAME fresh TO note

ALTER TABLE orders DROP version; ALTER TABLE orders ADD version int DEFAULT $N

DO $$ BEGIN EXECUTE format('ALTER TYPE mood RENAME VALUE %L TO %L', enum_first(NULL::mood), '$U'); END $$

ALTER TYPE mood ADD VALUE '$U'

TRUNCATE orders

BEGIN; TRUNCATE orders; INSERT INTO orders (id, version) SELECT n * 11, $N FROM generate_series(1, 30) n; COMMIT

ALTER PUBLICATION redis_guard_orders DROP TABLE orders
UPDATE orders SET version = version + 1; INSERT INTO orders (id) VALUES (30$N) ON CONFLICT DO NOTHING
ALTER PUBLICATION redis_guard_orders ADD TABLE orders

ALTER PUBLICATION redis_guard_orders SET (publish = 'insert'); UPDATE orders SET version = version + 1
ALTER PUBLICATION redis_guard_orders SET (publish = 'insert, update, delete, truncate')

DROP PUBLICATION redis_guard_orders
UPDATE orders SET version = version + 1
CREATE PUBLICATION redis_guard_orders FOR TABLE orders

SET session_replication_role = replica; UPDATE orders SET version = version + 1

SET synchronous_commit = off; DELETE FROM orders WHERE id % 10 = $N

SELECT pg_replication_origin_create('$U'), pg_replication_origin_session_setup('$U')
UPDATE orders SET note = '$U'
SELECT pg_replication_origin_session_reset()

MERGE INTO orders USING (VALUES (31$N)) given(n) ON id = n WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (n)

CREATE TABLE users_$U (id int PRIMARY KEY); INSERT INTO users_$U VALUES (7)
ALTER TABLE orders ADD user_$U int DEFAULT 7 REFERENCES users_$U ON DELETE CASCADE
DELETE FROM users_$U
ALTER TABLE orders DROP user_$U

CREATE SCHEMA staging_$U; CREATE TABLE staging_$U.orders (LIKE orders); TRUNCATE staging_$U.orders

SELECT pg_logical_emit_message(true, 'redis-guard', '$U'), pg_logical_emit_message(false, 'other', '\xff'::bytea)

ALTER TABLE orders ENABLE ROW LEVEL SECURITY
-- undo
ALTER TABLE orders DISABLE ROW LEVEL SECURITY

REVOKE SELECT ON orders FROM guard; UPDATE orders SET version = version + 1
-- undo
GRANT SELECT ON orders TO guard

ALTER TABLE orders RENAME id TO away; UPDATE orders SET version = version + 1
ALTER TABLE orders RENAME away TO id

CREATE TABLE next_$U (LIKE orders INCLUDING ALL); INSERT INTO next_$U (id, note) SELECT n * 13, '$U' FROM generate_series(1, 25) n
ALTER TABLE orders RENAME TO away; ALTER TABLE next_$U RENAME TO orders
SELECT pg_sleep(0.05)
ALTER TABLE orders RENAME TO next_$U; ALTER TABLE away RENAME TO orders

-- plain
CREATE TABLE next_$U (LIKE orders INCLUDING ALL); INSERT INTO next_$U (id, note) SELECT n * 13, '$U' FROM generate_series(1, 25) n
ALTER TABLE orders RENAME TO last_$U; ALTER TABLE next_$U RENAME TO orders

-- plain
CREATE TABLE copy (LIKE orders INCLUDING ALL); DROP TABLE orders CASCADE
CREATE TABLE orders (LIKE copy INCLUDING ALL); DROP TABLE copy; INSERT INTO orders (id) VALUES (32$N)

-- plain
ALTER TABLE orders ALTER id TYPE int USING (id + $N) % 390

-- plain
CREATE TABLE child_$U (LIKE orders INCLUDING ALL); INSERT INTO child_$U (id) SELECT 395
ALTER TABLE child_$U INHERIT orders
SELECT pg_sleep(0.05)
ALTER TABLE child_$U NO INHERIT orders

-- plain
ALTER TABLE orders REPLICA IDENTITY FULL; UPDATE orders SET note = '$U'; ALTER TABLE orders REPLICA IDENTITY DEFAULT

-- plain
ALTER TABLE orders SET (fillfactor = 9$N)

-- partitioned
CREATE TABLE later_$U PARTITION OF orders FOR VALUES FROM (100$N) TO (101$N)
TRUNCATE later_$U
DROP TABLE later_$U

-- partitioned
TRUNCATE low

-- partitioned
BEGIN; ALTER TABLE orders DETACH PARTITION mid; UPDATE mid SET note = '$U'; INSERT INTO mid (id) VALUES (25$N) ON CONFLICT DO NOTHING; ALTER TABLE orders ATTACH PARTITION mid FOR VALUES FROM (100) TO (300); COMMIT

-- partitioned
ALTER TABLE orders DETACH PARTITION low CONCURRENTLY
DELETE FROM low WHERE id % 2 = 1
ALTER TABLE orders ATTACH PARTITION low FOR VALUES FROM (0) TO (100)

-- partitioned
BEGIN; ALTER TABLE mid SET UNLOGGED; UPDATE mid SET note = '$U'; INSERT INTO mid (id) VALUES (26$N) ON CONFLICT DO NOTHING; ALTER TABLE mid SET LOGGED; COMMIT

-- partitioned
ALTER TABLE low SET UNLOGGED; UPDATE low SET note = '$U'
-- undo
ALTER TABLE low SET LOGGED

-- partitioned
DROP TABLE high; CREATE TABLE high (LIKE orders INCLUDING ALL); INSERT INTO high (id) VALUES (33$N); ALTER TABLE orders ATTACH PARTITION high FOR VALUES FROM (300) TO (400)

-- partitioned
DROP TABLE high; CREATE TABLE high PARTITION OF orders FOR VALUES FROM (300) TO (400); INSERT INTO orders (id) SELECT generate_series(340, 380)
SELECT pg_sleep(0.1)
DROP TABLE high; CREATE TABLE high PARTITION OF orders FOR VALUES FROM (300) TO (400)

-- partitioned
UPDATE orders SET id = id + 252 WHERE id < 100 AND id % 10 = $N AND id + 252 NOT IN (SELECT id FROM orders)
