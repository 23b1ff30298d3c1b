-- A telephone company's billing database, with generated sample rows.

CREATE TABLE towns (id integer PRIMARY KEY, city text, town text);
INSERT INTO towns SELECT n, 'City ' || (n + 1) / 2, 'Town ' || n FROM generate_series(1, 4) AS n;

CREATE TABLE offices (id integer PRIMARY KEY, town_id integer REFERENCES towns, office text);
INSERT INTO offices SELECT n, (n + 1) / 2, 'Office ' || n FROM generate_series(1, 8) AS n;

CREATE TABLE holidays (day date PRIMARY KEY, holiday text NOT NULL);
INSERT INTO holidays VALUES ('2025-01-01', 'New Year');

CREATE TABLE products (id integer PRIMARY KEY, name text NOT NULL, category text NOT NULL);
INSERT INTO products
VALUES (1, 'Talk 100', 'voice'), (2, 'Talk 500', 'voice'), (3, 'Talk unlimited', 'voice'),
       (4, 'Surf 5', 'data'), (5, 'Surf 50', 'data');

-- Names and numbers were typed by hand, and some subscribers belong to no office.
CREATE TABLE subscribers (
    id         integer PRIMARY KEY,
    name       text,
    phone      text,
    office_id  integer REFERENCES offices,
    opened     date NOT NULL,
    closed     date,
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON subscribers (updated_at);
CREATE INDEX ON subscribers (office_id);
INSERT INTO subscribers
SELECT n,
       (ARRAY['Subscriber ', '  subscriber   ', 'SUBSCRIBER '])[1 + n % 3] || n,
       (ARRAY['555-0', '(555) 0', ' 555 0'])[1 + n % 3] || 100 + n % 100,
       nullif(n % 9, 0),
       date '2024-06-01' + n % 150,
       CASE WHEN n % 20 = 0 THEN date '2025-03-31' END,
       timestamptz '2024-12-01Z' + n * interval '1 minute'
  FROM generate_series(1, 300) AS n;

-- A subscriber may have a running voice product, only expired ones, or none.
CREATE TABLE subscriptions (
    id            integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    subscriber_id integer NOT NULL REFERENCES subscribers,
    product_id    integer NOT NULL REFERENCES products,
    category      text NOT NULL,
    started       date NOT NULL,
    ended         date,
    contract_text text
);
INSERT INTO subscriptions (subscriber_id, product_id, category, started, ended, contract_text)
SELECT subscribers.id, products.id, category, opened + products.id * 10,
       CASE WHEN (subscribers.id + products.id) % 4 <> 0 THEN opened + 200 - products.id END, repeat('terms ', 50)
  FROM subscribers, products
 WHERE subscribers.id % 7 <> 0 AND subscribers.id * products.id % 5 <> 1
 ORDER BY 1, 2;

CREATE TABLE operations (
    id            integer PRIMARY KEY,
    subscriber_id integer NOT NULL REFERENCES subscribers,
    kind          text NOT NULL,
    done_at       timestamptz NOT NULL,
    voided        boolean NOT NULL DEFAULT false
);
INSERT INTO operations
SELECT n, 1 + n % 280, (ARRAY['suspend', 'resume', 'change plan'])[1 + n % 3],
       timestamptz '2025-01-01Z' + n * 17 % 90 * interval '1 day', n % 11 = 0
  FROM generate_series(1, 900) AS n;

CREATE TABLE charges (
    id            integer PRIMARY KEY,
    subscriber_id integer NOT NULL REFERENCES subscribers,
    code          text NOT NULL,
    cents         integer NOT NULL
);
CREATE INDEX ON charges (subscriber_id);
INSERT INTO charges
SELECT n, 1 + n * 13 % 290, (ARRAY['RENT', 'CALL', 'DATA', 'CALL', 'FINE', 'RENT', 'CALL'])[1 + n % 7], n * 731 % 9000
  FROM generate_series(1, 1200) AS n;

CREATE TABLE calls (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    subscriber_id integer,
    started_at    timestamptz NOT NULL,
    seconds       integer NOT NULL,
    cents         integer NOT NULL
);
INSERT INTO calls (subscriber_id, started_at, seconds, cents)
SELECT nullif(n * 7 % 301, 0), timestamptz '2024-12-15Z' + n * interval '29 minutes', n * 53 % 900, n * 37 % 800
  FROM generate_series(1, 5000) AS n;
