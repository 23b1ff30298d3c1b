SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA siltline_capture;
CREATE FUNCTION siltline_capture.orders_16589() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET "DateStyle" TO 'iso'
    SET "IntervalStyle" TO 'postgres'
    SET extra_float_digits TO '3'
    AS $$
BEGIN
    INSERT INTO siltline_capture.orders_16589 (part, old_row, new_row)
    VALUES (TG_RELID, textin(record_out(OLD)), textin(record_out(NEW)));
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION siltline_capture.orders_16589() IS 'Installed by siltline, which removes it with the last job that reads it.';
CREATE FUNCTION siltline_capture.products_16575() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET "DateStyle" TO 'iso'
    SET "IntervalStyle" TO 'postgres'
    SET extra_float_digits TO '3'
    AS $$
BEGIN
    INSERT INTO siltline_capture.products_16575 (part, old_row, new_row)
    VALUES (TG_RELID, textin(record_out(OLD)), textin(record_out(NEW)));
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION siltline_capture.products_16575() IS 'Installed by siltline, which removes it with the last job that reads it.';
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.account_log (
    seq bigint NOT NULL,
    id integer
);
ALTER TABLE public.account_log ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.account_log_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.accounts (
    id integer NOT NULL,
    login text,
    balance integer,
    updated_at timestamp with time zone
);
CREATE TABLE public.customers (
    id integer NOT NULL,
    name text,
    town text,
    hidden text,
    updated_at timestamp with time zone,
    tier text DEFAULT 'basic'::text
);
CREATE TABLE public.dumped_from (
    name text,
    id oid,
    file oid,
    server text,
    age bigint
);
CREATE TABLE public.orders (
    id integer NOT NULL,
    customer_id integer,
    amount integer,
    placed_on date,
    updated_at timestamp with time zone
);
CREATE TABLE public.prices (
    id integer NOT NULL,
    sku text,
    price integer,
    note text,
    since timestamp with time zone,
    updated_at timestamp with time zone
);
CREATE TABLE public.products (
    sku text NOT NULL,
    price integer
);
CREATE TABLE public.readings (
    site character(4) NOT NULL,
    indoors boolean NOT NULL,
    at timestamp with time zone NOT NULL,
    value integer,
    raw json
);
CREATE TABLE siltline_capture.orders_16589 (
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp(),
    part oid,
    old_row text,
    new_row text
);
ALTER TABLE siltline_capture.orders_16589 ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME siltline_capture.orders_16589_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE siltline_capture.products_16575 (
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp(),
    part oid,
    old_row text,
    new_row text
);
ALTER TABLE siltline_capture.products_16575 ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME siltline_capture.products_16575_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE siltline_capture.readers (
    changes text NOT NULL,
    reader text NOT NULL,
    read_to pg_snapshot,
    kept_from pg_snapshot,
    kept_until timestamp with time zone,
    retain interval NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
);
COPY public.account_log (seq, id) FROM stdin;
1	2
2	3
3	8
\.
COPY public.accounts (id, login, balance, updated_at) FROM stdin;
1	login1	1	2024-01-02 00:00:00+00
4	login4	4	2024-01-05 00:00:00+00
5	login5	5	2024-01-06 00:00:00+00
6	login6	6	2024-01-07 00:00:00+00
7	login7	7	2024-01-08 00:00:00+00
2	login2	-1	2024-02-01 00:00:00+00
3	login3	30	2024-03-01 00:00:00+00
\.
COPY public.customers (id, name, town, hidden, updated_at, tier) FROM stdin;
1	name 1	Oslo	hush	2024-01-02 00:00:00+00	basic
4	name 4	Oslo	hush	2024-01-05 00:00:00+00	basic
5	name 5	Oslo	hush	2024-01-06 00:00:00+00	basic
6	name 6	Oslo	hush	2024-01-07 00:00:00+00	basic
7	name 7	Oslo	hush	2024-01-08 00:00:00+00	basic
2		Oslo	hush	2024-02-01 00:00:00+00	basic
3	name 3	Lima	hush	2024-03-01 00:00:00+00	basic
\.
COPY public.dumped_from (name, id, file, server, age) FROM stdin;
account_log	16602	16602	7725424004487923149/1/16567	1359
accounts	16594	16594	7725424004487923149/1/16567	1359
customers	16568	16568	7725424004487923149/1/16567	1359
orders	16589	16589	7725424004487923149/1/16567	1359
prices	16607	16607	7725424004487923149/1/16567	1359
products	16575	16575	7725424004487923149/1/16567	1359
readings	16582	16582	7725424004487923149/1/16567	1359
\.
COPY public.orders (id, customer_id, amount, placed_on, updated_at) FROM stdin;
1	1	10	2024-01-02	2024-01-02 00:00:00+00
2	1	20	2024-01-02	2024-01-03 00:00:00+00
4	2	40	2024-01-03	2024-01-05 00:00:00+00
6	3	60	2024-01-04	2024-01-07 00:00:00+00
8	4	80	2024-01-05	2024-01-09 00:00:00+00
10	5	100	2024-01-06	2024-01-11 00:00:00+00
7	4	-1	2024-01-05	2024-01-08 00:00:00+00
3	2	35	2024-01-03	2024-02-01 00:00:00+00
9	5	90	2024-01-06	2024-01-10 00:00:00+00
5	3	55	2024-01-04	2024-03-01 00:00:00+00
\.
COPY public.prices (id, sku, price, note, since, updated_at) FROM stdin;
5	jam	6	\N	2023-03-01 00:00:00+00	2024-01-05 00:00:00+00
6	rye	1	\N	2023-01-01 00:00:00+00	2024-01-06 00:00:00+00
7	oat	1	\N	2023-01-01 00:00:00+00	2024-01-07 00:00:00+00
8	fig	1	\N	2023-01-01 00:00:00+00	2024-01-08 00:00:00+00
4	jam	5	z	2023-01-01 00:00:00+00	2024-02-01 00:00:00+00
9	rye	-1	\N	2023-02-01 00:00:00+00	2024-02-02 00:00:00+00
3	tea	12	a	2023-05-01 00:00:00+00	2024-03-01 00:00:00+00
10	jam	6	\N	2023-02-01 00:00:00+00	2024-03-02 00:00:00+00
\.
COPY public.products (sku, price) FROM stdin;
p3	3
p4	4
p5	5
p2	20
a "b", \\c	80
p9	9
p1	12
\.
COPY public.readings (site, indoors, at, value, raw) FROM stdin;
a b 	t	2024-01-01 12:00:00+00	2	{}
c   	f	2024-07-01 12:00:00+00	-1	{"nul": "\\u0000"}
\.
COPY siltline_capture.orders_16589 (xid, id, at, part, old_row, new_row) FROM stdin;
1169	2	2026-12-31 11:10:58.619857+00	16589	(9,5,-1,2024-01-06,"2024-01-10 00:00:00+00")	(9,5,90,2024-01-06,"2024-01-10 00:00:00+00")
1170	3	2026-12-31 11:10:58.625964+00	16589	(5,3,50,2024-01-04,"2024-01-06 00:00:00+00")	(5,3,55,2024-01-04,"2024-03-01 00:00:00+00")
\.
COPY siltline_capture.products_16575 (xid, id, at, part, old_row, new_row) FROM stdin;
1164	2	2026-12-31 11:10:58.607839+00	16575	("a ""b"", \\\\c",8)	("a ""b"", \\\\c",80)
1165	3	2026-12-31 11:10:58.60946+00	16575	(p7,7)	\N
1166	4	2026-12-31 11:10:58.615513+00	16575	\N	(p9,9)
1355	5	2026-12-31 11:11:04.635578+00	16575	(p1,1)	(p1,11)
1356	6	2026-12-31 11:11:04.645989+00	16575	(p1,11)	(p1,12)
1357	7	2026-12-31 11:11:04.650166+00	16575	(p6,6)	\N
\.
COPY siltline_capture.readers (changes, reader, read_to, kept_from, kept_until, retain, seen_at) FROM stdin;
orders_16589	64b81fc8-c207-46cc-9e81-8443a9a5cb4d/trigger_grouped	1253:1257:1253	1050:1054:1050	2027-01-01 11:11:01.804104+00	867240:00:00	2026-12-31 11:11:01.804104+00
products_16575	64b81fc8-c207-46cc-9e81-8443a9a5cb4d/trigger_scd1	1269:1269:	1065:1065:	2027-01-01 11:11:02.078347+00	867240:00:00	2026-12-31 11:11:02.078347+00
products_16575	64b81fc8-c207-46cc-9e81-8443a9a5cb4d/trigger_scd2	1275:1275:	1072:1072:	2027-01-01 11:11:02.471675+00	867240:00:00	2026-12-31 11:11:02.471675+00
\.
SELECT pg_catalog.setval('public.account_log_seq_seq', 3, true);
SELECT pg_catalog.setval('siltline_capture.orders_16589_id_seq', 3, true);
SELECT pg_catalog.setval('siltline_capture.products_16575_id_seq', 7, true);
ALTER TABLE ONLY public.account_log
    ADD CONSTRAINT account_log_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.customers
    ADD CONSTRAINT customers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.prices
    ADD CONSTRAINT prices_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.products
    ADD CONSTRAINT products_pkey PRIMARY KEY (sku);
ALTER TABLE ONLY public.readings
    ADD CONSTRAINT readings_pkey PRIMARY KEY (site, indoors, at);
ALTER TABLE ONLY siltline_capture.orders_16589
    ADD CONSTRAINT orders_16589_pkey PRIMARY KEY (xid, id);
ALTER TABLE ONLY siltline_capture.products_16575
    ADD CONSTRAINT products_16575_pkey PRIMARY KEY (xid, id);
ALTER TABLE ONLY siltline_capture.readers
    ADD CONSTRAINT readers_pkey PRIMARY KEY (changes, reader);
CREATE INDEX accounts_login_idx ON public.accounts USING btree (login);
CREATE INDEX accounts_updated_at_idx ON public.accounts USING btree (updated_at);
CREATE INDEX customers_updated_at_idx ON public.customers USING btree (updated_at);
CREATE INDEX orders_customer_id_idx ON public.orders USING btree (customer_id);
CREATE INDEX orders_placed_on_idx ON public.orders USING btree (placed_on);
CREATE INDEX orders_updated_at_idx ON public.orders USING btree (updated_at);
CREATE INDEX prices_sku_since_idx ON public.prices USING btree (sku, since);
CREATE INDEX prices_updated_at_idx ON public.prices USING btree (updated_at);
CREATE TRIGGER siltline_orders_16589_rows AFTER INSERT OR DELETE OR UPDATE ON public.orders FOR EACH ROW WHEN (('siltline_capture.orders_16589'::regclass IS NOT NULL)) EXECUTE FUNCTION siltline_capture.orders_16589();
ALTER TABLE public.orders ENABLE ALWAYS TRIGGER siltline_orders_16589_rows;
CREATE TRIGGER siltline_orders_16589_truncate AFTER TRUNCATE ON public.orders FOR EACH STATEMENT WHEN (('siltline_capture.orders_16589'::regclass IS NOT NULL)) EXECUTE FUNCTION siltline_capture.orders_16589();
ALTER TABLE public.orders ENABLE ALWAYS TRIGGER siltline_orders_16589_truncate;
CREATE TRIGGER siltline_products_16575_rows AFTER INSERT OR DELETE OR UPDATE ON public.products FOR EACH ROW WHEN (('siltline_capture.products_16575'::regclass IS NOT NULL)) EXECUTE FUNCTION siltline_capture.products_16575();
ALTER TABLE public.products ENABLE ALWAYS TRIGGER siltline_products_16575_rows;
CREATE TRIGGER siltline_products_16575_truncate AFTER TRUNCATE ON public.products FOR EACH STATEMENT WHEN (('siltline_capture.products_16575'::regclass IS NOT NULL)) EXECUTE FUNCTION siltline_capture.products_16575();
ALTER TABLE public.products ENABLE ALWAYS TRIGGER siltline_products_16575_truncate;
