"""The API as the CLI, the SSH gateway and the MCP server call it."""

from typing import Any

Json = dict[str, Any]
