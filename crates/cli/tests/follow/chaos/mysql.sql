-- plain
CREATE TABLE orders (id bigint PRIMARY KEY, version int DEFAULT 0, note varchar(20) DEFAULT 'note', state enum('new', 'paid') DEFAULT 'new');
CREATE DATABASE other

-- partitioned
CREATE TABLE orders (id bigint PRIMARY KEY, version int DEFAULT 0, note varchar(20) DEFAULT 'note', state enum('new', 'paid') DEFAULT 'new')
PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (100), PARTITION mid VALUES LESS THAN (300), PARTITION high VALUES LESS THAN (400));
CREATE DATABASE other

OPTIMIZE TABLE orders

ANALYZE TABLE orders

ALTER TABLE orders ENGINE = InnoDB, ALGORITHM = COPY

FLUSH TABLES; FLUSH BINARY LOGS

CREATE INDEX by_$U ON orders (version); ALTER TABLE orders RENAME INDEX by_$U TO to_$U; DROP INDEX to_$U ON orders

-- After the default, instant way, InnoDB of MySQL 8.4.2 can abort on a later DELETE.
ALTER TABLE orders ADD extra_$U int DEFAULT $N FIRST /*!80000 , ALGORITHM = INPLACE */

ALTER TABLE orders ADD at_$U datetime($N), ADD doc_$U json, ADD price_$U decimal(1$N, 2) DEFAULT 1.5, ADD flags_$U bit($N)

ALTER TABLE orders ADD twice_$U int AS (id * 2) VIRTUAL; UPDATE orders SET note = '$U'; ALTER TABLE orders DROP twice_$U

ALTER TABLE orders MODIFY note varchar(3$N) DEFAULT 'note'

SET sql_mode = ''; ALTER TABLE orders MODIFY note varchar(1); ALTER TABLE orders MODIFY note varchar(40) DEFAULT 'note'

ALTER TABLE orders ADD fresh varchar(20) DEFAULT '$U'; ALTER TABLE orders CHANGE note note_$U varchar(40), CHANGE fresh note varchar(20) DEFAULT 'note'

ALTER TABLE orders DROP version, ADD version int DEFAULT $N

SET sql_mode = ''; ALTER TABLE orders MODIFY state enum('$U', 'paid') DEFAULT 'paid'

ALTER TABLE orders CONVERT TO CHARACTER SET latin1

ALTER TABLE orders MODIFY id int unsigned; ALTER TABLE orders MODIFY id bigint

TRUNCATE orders

USE other; /* a comment */ TRUNCATE /*!50000 TABLE */ shop . `orders`

SET sql_mode = 'ANSI_QUOTES'; TRUNCATE "orders"

SET sql_mode = 'NO_BACKSLASH_ESCAPES'; ALTER TABLE orders COMMENT 'a\', DROP note, ADD note varchar(20) DEFAULT '$U', COMMENT '\'

PREPARE it FROM 'TRUNCATE orders'; EXECUTE it

CREATE TABLE other.orders LIKE orders; TRUNCATE other.orders; DROP TABLE other.orders

CREATE TABLE other.next LIKE orders; INSERT INTO other.next (id, note) VALUES (31$N, '$U'), (8, '$U')
USE other; RENAME TABLE shop.orders TO last_$U, next TO shop.orders

CREATE TABLE next LIKE orders; INSERT INTO next (id, note) VALUES (32$N, '$U'), (15, '$U')
RENAME TABLE orders TO away, next TO orders; DO sleep(0.05); RENAME TABLE orders TO last_$U, away TO orders

CREATE TABLE copy LIKE orders; DROP TABLE orders; CREATE TABLE orders LIKE copy; DROP TABLE copy; INSERT INTO orders (id) VALUES (33$N)

SET binlog_format = STATEMENT; UPDATE orders SET version = version + 1

SET binlog_format = MIXED; REPLACE INTO orders (id) VALUES (34$N)

CREATE VIEW view_$U AS SELECT id, note FROM orders; SET binlog_format = STATEMENT; UPDATE view_$U SET note = '$U'

CREATE TABLE audit_$U (id int); CREATE TRIGGER on_$U AFTER INSERT ON audit_$U FOR EACH ROW UPDATE orders SET note = '$U'
SET binlog_format = STATEMENT; INSERT INTO audit_$U VALUES (1)

CREATE FUNCTION other.f_$U() RETURNS int DETERMINISTIC BEGIN REPLACE INTO shop.orders (id, note) VALUES (35$N, '$U'), (22, '$U'); RETURN 1; END
SET binlog_format = STATEMENT; SELECT other.f_$U()

CREATE TABLE sums_$U (n int); SET binlog_format = STATEMENT; REPLACE INTO sums_$U SELECT count(*) FROM orders

SET binlog_row_image = MINIMAL; UPDATE orders SET id = id + 1 WHERE id % 14 = 1 AND id < 300 ORDER BY id DESC

SET binlog_row_image = NOBLOB; DELETE FROM orders WHERE id % 10 = $N

SET GLOBAL binlog_row_metadata = MINIMAL; UPDATE orders SET note = '$U'; SET GLOBAL binlog_row_metadata = FULL

SET binlog_transaction_compression = ON; UPDATE orders SET note = '$U'

XA START '$U'; UPDATE orders SET note = '$U' WHERE id % 10 <> 0; XA END '$U'; XA PREPARE '$U'; XA COMMIT '$U'

BEGIN; SAVEPOINT a; DELETE FROM orders WHERE id = 29; ROLLBACK TO a; DELETE FROM orders WHERE id = 36; COMMIT

ALTER TABLE orders RENAME COLUMN id TO away; UPDATE orders SET note = '$U'; ALTER TABLE orders RENAME COLUMN away TO id

-- plain
CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (7); ALTER TABLE orders ADD user_id int; UPDATE orders SET user_id = 7 WHERE id % 10 <> 0
ALTER TABLE orders ADD CONSTRAINT owner FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE
DELETE FROM users
-- undo
ALTER TABLE orders DROP FOREIGN KEY owner

-- plain
ALTER TABLE orders ENGINE = MyISAM; DELETE FROM orders WHERE id % 10 = $N; REPAIR TABLE orders; ALTER TABLE orders ENGINE = InnoDB

-- plain
ALTER TABLE orders ENGINE = MEMORY
-- undo
ALTER TABLE orders ENGINE = InnoDB

-- partitioned
ALTER TABLE orders ADD PARTITION (PARTITION later VALUES LESS THAN (50$N)); ALTER TABLE orders ANALYZE PARTITION low, later; ALTER TABLE orders DROP PARTITION later

-- partitioned
ALTER TABLE orders TRUNCATE PARTITION mid

-- partitioned
ALTER TABLE orders REORGANIZE PARTITION low INTO (PARTITION a VALUES LESS THAN (50), PARTITION b VALUES LESS THAN (100))
ALTER TABLE orders DROP PARTITION a
ALTER TABLE orders REORGANIZE PARTITION b INTO (PARTITION low VALUES LESS THAN (100))

-- partitioned
CREATE TABLE spare_$U LIKE orders; ALTER TABLE spare_$U REMOVE PARTITIONING; INSERT INTO spare_$U (id, note) VALUES (106, '$U'), (20$N, '$U')
ALTER TABLE orders EXCHANGE PARTITION mid WITH TABLE spare_$U

-- partitioned
ALTER TABLE orders REBUILD PARTITION low, mid
