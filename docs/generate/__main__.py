import json
import os
import sys
import tempfile
from pathlib import Path

from secondkey.startup import set_up_django

ROOT = Path(__file__).parents[2]


def generated():
    from docs.generate import api, cases, client, commands, keys, schema, settings, telemetry

    document = schema.of_the_configuration()
    return {
        "dispatch/configuring/secondkey.schema.json": json.dumps(document, indent=1) + "\n",
        "docs/reference/configuration.md": keys.page(document),
        "docs/reference/commands.md": commands.page(),
        "docs/reference/api.md": api.page(),
        "docs/reference/settings.md": settings.page(),
        "docs/reference/telemetry.md": telemetry.page(),
        "docs/reference/test-files.md": cases.page(),
        "docs/reference/python-client.md": client.page(),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data:
        os.environ["SECONDKEY_DATA"] = data
        set_up_django()
        for name, text in generated().items():
            if "--check" not in sys.argv:
                (ROOT / name).write_text(text)
            elif (ROOT / name).read_text() != text:
                sys.exit(f"{name} is out of date. Run: ./dev docs")
