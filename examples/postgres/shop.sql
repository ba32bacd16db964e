CREATE TABLE products (sku text PRIMARY KEY, category text NOT NULL, cents int NOT NULL);
INSERT INTO products VALUES ('KETTLE', 'kitchen', 4000), ('TOASTER', 'kitchen', 2500), ('SPADE', 'garden', 1800);
CREATE ROLE pricing LOGIN PASSWORD 'change-me';
GRANT SELECT, UPDATE (cents) ON products TO pricing;
