"""The `sql` section of a tool."""

from pydantic import Field

from dispatch.catalog.schema.sandbox import SecretReference
from dispatch.values.units import Name, Section


class SqlConfig(Section):
    connection: SecretReference
    """`{secret: NAME}`, which holds `postgresql://USER:PASSWORD@HOST/DATABASE`. It takes libpq's options,
    such as `?sslmode=verify-full`. The host may be private."""
    statement: str | None = None
    """A fixed statement, with `%(name)s` for arguments. Without one, the tool has one argument, `sql`."""
    tables: list[Name] = []
    """The tables that a write may change. A partitioned table covers its partitions. By default, those that a
    fixed statement writes."""
    functions: list[Name] = []
    """Further functions that a statement may call, as `name` or `schema.name`."""
    max_rows: int = Field(1000, ge=1, le=100_000)
    """The most rows that a read returns or a write changes, up to 100,000."""
