-- The application's side: three tables, with sample rows.

CREATE TABLE customers (
    id         integer PRIMARY KEY,
    name       text NOT NULL,
    city       text NOT NULL,
    tier       text NOT NULL,
    email      text NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON customers (updated_at);

CREATE TABLE products (
    id    integer PRIMARY KEY,
    name  text NOT NULL,
    price numeric(8, 2) NOT NULL
);

CREATE TABLE orders (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer_id integer REFERENCES customers,
    product_id  integer NOT NULL,
    quantity    integer NOT NULL,
    ordered_at  timestamptz NOT NULL DEFAULT now()
);

CREATE FUNCTION pick(number bigint, VARIADIC choices text[]) RETURNS text
RETURN choices[1 + number % cardinality(choices)];

INSERT INTO customers
SELECT n, 'Customer ' || n, pick(n, 'Porto', 'Ghent', 'Turku', 'Leeds', 'Graz'), 'basic',
       'customer' || n || '@example.com', current_date - 90 + n * interval '1 minute'
  FROM generate_series(1, 200) AS n;

INSERT INTO products
SELECT n, pick(n, 'Kettle', 'Lantern', 'Compass', 'Hammock') || ' no. ' || n, 9.5 + n * 3
  FROM generate_series(1, 20) AS n;

INSERT INTO orders (customer_id, product_id, quantity, ordered_at)
SELECT 1 + n * 37 % 200, 1 + n * 7 % 19, 1 + n % 3, current_date - 60 + n * interval '3 hours'
  FROM generate_series(1, 400) AS n;
