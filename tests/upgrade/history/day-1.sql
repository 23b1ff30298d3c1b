create table customers (id int primary key, name text, city text, secret text, updated_at timestamptz);
insert into customers select n, 'name ' || n, 'Oslo', 'hush', date '2024-01-01' + n from generate_series(1, 8) n;

create table products (sku text primary key, price int);
insert into products select 'p' || n, n from generate_series(1, 7) n;
insert into products values ('a "b", \c', 8);

create table readings (site char(4), indoors bool, at timestamptz, value int, raw json, primary key (site, indoors, at));
insert into readings values ('a b', true, '2024-01-01 12:00+00', 1, '{}'), ('c', false, '2024-07-01 12:00+00', 1, '{}');

create table orders (id int primary key, customer_id int, amount int, placed_on date, updated_at timestamptz);
insert into orders
select n, (n + 1) / 2, n * 10, date '2024-01-01' + (n + 1) / 2, date '2024-01-01' + n from generate_series(1, 10) n;
-- Each job rejects them: by position, by key, by group or by window.
update orders set amount = -1 where id in (7, 9);

create table accounts (id int primary key, login text, balance int, updated_at timestamptz);
create table account_log (seq bigint generated always as identity primary key, id int);
insert into accounts select n, 'login' || n, n, date '2024-01-01' + n from generate_series(1, 8) n;

create table prices (id int primary key, sku text, price int, note text, since timestamptz, updated_at timestamptz);
insert into prices values
    (1, 'tea', 10, 'first', '2023-01-01', '2024-01-01'),
    -- It makes no version, until an event comes between it and the first.
    (2, 'tea', 10, 'repeated', '2023-03-01', '2024-01-02'),
    (3, 'tea', 12, 'm', '2023-05-01', '2024-01-03'),
    (4, 'jam', 5, 'm', '2023-01-01', '2024-01-04'),
    (5, 'jam', 6, null, '2023-03-01', '2024-01-05'),
    (6, 'rye', 1, null, '2023-01-01', '2024-01-06'),
    (7, 'oat', 1, null, '2023-01-01', '2024-01-07'),
    (8, 'fig', 1, null, '2023-01-01', '2024-01-08');

create index on customers (updated_at);
create index on orders (updated_at);
create index on orders (placed_on);
create index on accounts (updated_at);
create index on accounts (login);
create index on prices (updated_at);
create index on prices (sku, since);
create index on orders (customer_id);
