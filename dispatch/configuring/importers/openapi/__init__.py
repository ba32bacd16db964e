"""From an OpenAPI or Swagger description to `http` tools."""
