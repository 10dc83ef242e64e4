"""The durable record: schema, migrations and history queries."""
