CREATE TABLE IF NOT EXISTS items (
  id bigint PRIMARY KEY,
  name varchar(100) NOT NULL,
  price decimal(10, 2) NOT NULL,
  on_sale boolean NOT NULL
);

CREATE TABLE IF NOT EXISTS orders_0 (
  customer bigint,
  number bigint,
  item bigint NOT NULL,
  PRIMARY KEY (customer, number)
);
CREATE TABLE IF NOT EXISTS orders_1 LIKE orders_0;
CREATE TABLE IF NOT EXISTS orders_2 LIKE orders_0;
CREATE TABLE IF NOT EXISTS orders_3 LIKE orders_0;

CREATE TABLE IF NOT EXISTS payments (
  id bigint PRIMARY KEY,
  state varchar(20) NOT NULL,
  amount decimal(10, 2) NOT NULL
);

INSERT IGNORE INTO items
WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < 1000)
SELECT n, concat('Item ', n), n / 2, n <= 800 FROM counted;
