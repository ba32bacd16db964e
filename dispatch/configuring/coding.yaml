# What coding agents may do. `secondkey-hook` maps the tools of Claude Code, Codex, Cursor and Gemini CLI to
# these six, and docs/reference/coding-agents.md explains them. After a change: secondkey apply secondkey.yaml
version: 1

# A call needs an allow rule and no deny rule. A hold rule makes it wait for a person. Order does not matter.
# With `grantable`, the reviewer may also allow exactly that call for the rest of the conversation.
rules:
  - name: coding
    roles: [coding]
    then: allow

  # To let more commands pass, add their first words to the list.
  - name: command
    tools: [shell]
    when: |-
      !is_literal(args.command)
      || redirections(args.command).exists(r, r.writes || r.operator.startsWith("<<"))
      || commands(args.command).exists(words, !is_harmless(words) && ![
           // ["pytest"], ["npm", "test"], ["git", "add"],
         ].exists(start, size(words) >= size(start) && words.slice(0, size(start)) == start))
    then: hold
    message: This command is not known to be harmless.
    grantable: 12h

  - name: push
    tools: [shell]
    when: >-
      is_parsable(args.command)
      ? commands(args.command).exists(words,
          words[0].matches("(^|/)git$") && "push" in words && words[1] != "stash" && !is_harmless(words))
      : args.command.contains("push")
    then: hold
    message: A push is reviewed every time.

  - name: outside-workspace
    tools: [shell, read, write, edit]
    when: >-
      paths_in(args).exists(path,
        !args.workspace.exists(root, path_within(path.replace("\\", "_"), root.replace("\\", "_"))))
    then: hold
    message: It reaches outside the agent's workspace.
    grantable: 12h

  - name: secrets
    tools: [shell, read, write, edit]
    when: >-
      paths_in(args).exists(path, !path.matches(r"\.(example|sample|template|pub)$") && path.matches(
        r"(?i)\.env(rc|\.[^/]*|\*)?$|\.(pem|key|p12|pfx|jks|tfvars|tfstate)$|[/:]id_(rsa|dsa|ecdsa|ed25519)"
        + r"|[/:](\.(ssh|aws|gnupg|kube|docker|netrc|npmrc|pypirc|pgpass|git-credentials)|secondkey-hook)(/|$)"
        + r"|[/:]\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt))?$"))
    then: hold
    message: It touches a file that may hold secrets.

  # Git runs programs that its settings name, and takes any folder with a HEAD for a repository.
  - name: git-internals
    tools: [shell, read, write, edit]
    when: >-
      paths_in(args).exists(path, path.matches(r"(?i)/\.git(/|$)")
        || (tool.name in ["write", "edit"] && path.matches(r"(?i)/(HEAD|\.gitconfig)$|/\.(githooks|husky)/")))
    then: hold
    message: Git's own files can make it run programs.

  # Files that switch hooks off, that bring secrets into a search, or that an agent, an editor or a shell runs by itself.
  - name: agent-settings
    tools: [shell, write, edit]
    when: >-
      paths_in(args).exists(path, path.matches(
        r"(?i)/\.(claude|codex|cursor|gemini|vscode)(/(settings[^/]*|hooks[^/]*|config\.toml|mcp\.json|cli\.json"
        + r"|tasks\.json|(hooks|agents|skills|commands|plugins|extensions|policies|rules)/.*))?$"
        + r"|/(\.mcp\.json|\.claude\.json|secondkey\.yaml|\.(rg|gemini|cursor)?ignore|\.(bash|zsh)(rc|env|_profile))$")
        || (tool.name != "shell" && path.matches(r"(?i)/(\.?venv|node_modules/\.bin)/")))
    then: hold
    message: It touches the agent's own settings, or programs that the agent runs.

  # A glob such as * would hand a file named --output=x to a program as an option.
  - name: file-like-an-option
    tools: [shell]
    when: args.paths.exists(path, path.matches("/-[^/]*$"))
    then: hold
    message: A glob in it matches a file whose name begins with a dash.

  # An address can carry data away. One passes if the user gave it, or it is under trusted_values.
  - name: unvouched
    when: size(unvouched) > 0
    then: hold
    message: No one vouches for this address.

  # Tools that only keep notes or ask the user pass. A subagent's own calls come through the hook too.
  - name: other-tool
    tools: [other]
    when: >-
      !(args.name in [
        "TodoWrite", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList", "TaskOutput", "TaskStop", "BashOutput",
        "KillShell", "Task", "Agent", "Skill", "ToolSearch", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode",
        "update_plan", "request_user_input", "spawn_agent", "wait_agent", "close_agent", "ReadLints", "AskQuestion",
        "write_todos", "ask_user", "update_topic", "enter_plan_mode", "exit_plan_mode", "get_internal_docs"])
    then: hold
    message: Nothing is known about what this tool does.
    grantable: 12h

# trusted_values: ["docs.python.org/*", "developer.mozilla.org/*"]

# Anyone may have written what is in a repository or on the web, so results are `untrusted`.
# A call with no result after `timeout` is shown as unreported. Nothing is stopped.
tools:
  shell:
    description: Run a shell line.
    effect: write
    external: hook
    repair: false
    timeout: 4h
    labels: [untrusted]
    input:
      type: object
      properties:
        command: {type: string, maxLength: 1000000}
        cwd: &path {type: string, maxLength: 4096}
        paths: &paths {type: array, items: *path, maxItems: 500}    # where its links and globs lead
        workspace: &workspace {type: array, items: *path, maxItems: 8}
      required: [command, cwd, paths, workspace]

  read:
    description: Read, list or search files.
    effect: read
    external: hook
    repair: false
    timeout: 10m
    labels: [untrusted]
    input:
      type: object
      properties: {paths: *paths, workspace: *workspace}
      required: [paths, workspace]

  write:
    description: Make or replace a file.
    effect: write
    external: hook
    repair: false
    timeout: 10m
    input:
      type: object
      properties: {paths: *paths, content: {type: string, maxLength: 1000000}, workspace: *workspace}
      required: [paths, content, workspace]

  edit:
    description: Change, move or delete files.
    effect: write
    external: hook
    repair: false
    timeout: 10m
    input:
      type: object
      properties: {paths: *paths, change: {}, workspace: *workspace}
      required: [paths, change, workspace]

  fetch:
    description: Fetch or search the web.
    effect: read
    external: hook
    repair: false
    timeout: 10m
    labels: [untrusted]
    sensitive: {urls: destination}
    input:
      type: object
      properties:
        urls: {type: array, items: {type: string, maxLength: 10000}}
        text: {type: string, maxLength: 100000}
      required: [urls, text]

  other:
    description: Any other tool of the agent, such as one from an MCP server.
    effect: write
    external: hook
    repair: false
    timeout: 4h
    labels: [untrusted]
    input:
      type: object
      properties: {name: {type: string, maxLength: 500}, input: {}, cwd: *path}
      required: [name, input, cwd]
