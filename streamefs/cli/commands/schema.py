"""`streamefs schema`: the configuration's JSON Schema."""


def schema() -> None:
    """Print the JSON Schema of the configuration, with which editors complete and check it."""
    from streamefs.service.schema import schema_text

    print(schema_text(), end="")
