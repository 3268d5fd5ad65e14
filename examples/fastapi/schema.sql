CREATE TABLE orders (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  customer text NOT NULL,
  total bigint NOT NULL
);
CREATE INDEX ON orders (customer);

INSERT INTO orders (customer, total) VALUES ('c1', 25);
