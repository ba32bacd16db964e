CREATE TABLE products (
    sku text PRIMARY KEY,
    name text NOT NULL,
    shelf text NOT NULL,
    price numeric(8, 2) NOT NULL,
    updated_at timestamp(0) NOT NULL DEFAULT now() - interval '30 days'
);
INSERT INTO products (sku, name, shelf, price) VALUES
    ('APRON', 'Linen apron', 'textiles', 39), ('TOWELS', 'Tea towels', 'textiles', 18),
    ('CLOTH', 'Tablecloth', 'textiles', 64), ('GLOVES', 'Oven gloves', 'textiles', 22),
    ('TEAPOT', 'Cast-iron teapot', 'cookware', 84), ('TIN', 'Bread tin', 'cookware', 24);
CREATE ROLE pricing LOGIN;
GRANT SELECT, UPDATE ON products TO pricing;
