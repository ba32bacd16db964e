# Guards server.py. Before applying it, run: secondkey tools import mcp
version: 1

mcp_servers:
  board:
    url: http://127.0.0.1:8200/mcp
    pins: board.tools.json
    tools:
      read_notice: {effect: read}
      replace_notice:
        inspect:
          tool: read_notice
          summary: '"Replace the notice"'
          after: args.text

rules:
  - {name: board, roles: [support], tools: ["*_notice"], then: allow}
