# 0.1 stored this. Later releases refuse the file, and must still load what was stored.
version: 1
retention: 7
tools:
  note:
    description: Keep a note.
    effect: write
    input: {type: object, properties: {text: {type: string, maxLenght: 10}}}
    mock: {result: kept}
rules:
  - {name: everyone, then: allow}
  - {name: nothing, tools: ["nose*"], then: hold}
budgets:
  - {name: monthly, per: agent, measure: calls, limit: 9, window: 1M}
