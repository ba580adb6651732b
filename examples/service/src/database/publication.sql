-- With a row's old values, the feed reaches only the names and categories that it had and has.
ALTER TABLE shop_categories REPLICA IDENTITY FULL;
ALTER TABLE shop_products REPLICA IDENTITY FULL;

CREATE PUBLICATION shop FOR TABLE shop_tenants, shop_members, shop_categories, shop_products;
