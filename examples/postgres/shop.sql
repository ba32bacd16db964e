CREATE TABLE products (
    sku text PRIMARY KEY,
    category text NOT NULL,
    cents int NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO products VALUES ('KETTLE', 'kitchen', 4000), ('TOASTER', 'kitchen', 2500), ('SPADE', 'garden', 1800);

CREATE ROLE pricing LOGIN PASSWORD 'change-me';
GRANT SELECT, INSERT, UPDATE, DELETE ON products TO pricing;
