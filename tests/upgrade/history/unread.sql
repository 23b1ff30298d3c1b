-- Captured, and not yet loaded.
update products set price = 11 where sku = 'p1';
update products set price = 12 where sku = 'p1';
delete from products where sku = 'p6';
