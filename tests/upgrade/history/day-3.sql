-- What the last load of each job reads. The tests revert it.
update customers set town = 'Lima', updated_at = '2024-03-01' where id = 3;
delete from customers where id = 8;

update products set price = 80 where sku like 'a%';
delete from products where sku = 'p7';
insert into products values ('p9', 9);

update readings set value = 2 where indoors;
-- `json` takes this escape, which its own operators then refuse.
update readings set value = -1, raw = '{"nul": "\u0000"}' where not indoors;

update orders set amount = 90 where id = 9;
update orders set amount = 55, updated_at = '2024-03-01' where id = 5;

update accounts set balance = 30, updated_at = '2024-03-01' where id = 3;
delete from accounts where id = 8;
insert into account_log (id) values (3), (8);

-- A variant that sorts before the first, and a late event that makes a version start earlier.
update prices set note = 'a', updated_at = '2024-03-01' where id = 3;
insert into prices values (10, 'jam', 6, null, '2023-02-01', '2024-03-02');
