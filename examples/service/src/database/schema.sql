CREATE TABLE shop_tenants (id BIGINT PRIMARY KEY, name TEXT NOT NULL);

CREATE TABLE shop_members (
    tenant BIGINT NOT NULL REFERENCES shop_tenants ON DELETE CASCADE,
    login TEXT NOT NULL,
    role TEXT NOT NULL,
    PRIMARY KEY (tenant, login)
);

CREATE TABLE shop_categories (
    id {generated_id},
    tenant BIGINT NOT NULL REFERENCES shop_tenants ON DELETE CASCADE,
    name TEXT NOT NULL,
    UNIQUE (tenant, id),
    UNIQUE (tenant, name)
);

CREATE TABLE shop_products (
    id {generated_id},
    tenant BIGINT NOT NULL,
    category BIGINT NOT NULL,
    name TEXT NOT NULL,
    cents BIGINT NOT NULL,
    UNIQUE (tenant, name),
    FOREIGN KEY (tenant, category) REFERENCES shop_categories (tenant, id) ON DELETE CASCADE
);
CREATE INDEX shop_products_by_tenant ON shop_products (tenant, id);
CREATE INDEX shop_products_by_category ON shop_products (tenant, category, id);

-- Ten sample shops, each with ten categories of a hundred products.
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 10)
INSERT INTO shop_tenants SELECT n, 'shop-' || n FROM numbers;

INSERT INTO shop_members SELECT id, 'ada', 'editor' FROM shop_tenants;

WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100)
INSERT INTO shop_categories (tenant, name) SELECT (n + 9) / 10, 'aisle-' || n FROM numbers;

WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 10000)
INSERT INTO shop_products (tenant, category, name, cents)
SELECT (n + 999) / 1000, (n + 99) / 100, 'item-' || n, n FROM numbers;
