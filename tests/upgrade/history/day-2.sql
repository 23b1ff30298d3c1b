-- Two columns are renamed. Another is added while customer 2 is rejected, which leaves its fill unfinished.
alter table customers rename city to town;
alter table customers rename secret to hidden;
alter table customers add tier text default 'basic';
update customers set name = '', updated_at = '2024-02-01' where id = 2;

update products set price = 20 where sku = 'p2';

update orders set amount = 35, updated_at = '2024-02-01' where id = 3;

update accounts set balance = -1, updated_at = '2024-02-01' where id = 2;
insert into account_log (id) values (2);

-- A second variant of an instant, which sorts after the first. And an event that is rejected.
update prices set note = 'z', updated_at = '2024-02-01' where id = 4;
insert into prices values (9, 'rye', -1, null, '2023-02-01', '2024-02-02');
delete from prices where id in (1, 2);
