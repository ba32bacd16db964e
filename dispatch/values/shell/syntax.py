"""From a line of bash to its simple commands and redirections.

The parser was made for editors, and forgives what bash reads in another way. So only the shapes named here
are believed, and every character between them must be one that bash skips too.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

UNKNOWABLE = "what this shell line runs cannot be known"
DEEPEST = 100

_BASH = Language(tree_sitter_bash.language())
_GROUPS = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command", "do_group"),
    *("redirected_statement", "if_statement", "elif_clause", "else_clause", "while_statement"),
    "variable_assignments",
}
_PUNCTUATION = {";", "&", "&&", "||", "|", "|&", "(", ")", "$(", "<(", ">(", "`"}
_KEYWORDS = {"{", "}", "!", "if", "then", "elif", "else", "fi", "while", "until", "do", "done"}
_RESERVED = _KEYWORDS | {"case", "esac", "for", "select", "function", "coproc", "in", "[[", "]]"}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_BLANKS = re.compile(rb"(?:[ \t]|(?<=[ \t])\\\n)*")
_BLANK_LINES = re.compile(rb"(?:[ \t\n]|(?<=[ \t])\\\n)*")
_BARE = re.compile(r"""(?:[^\s\\'"`$;&|<>()]|\\[^\n])*""")
_IN_QUOTES = re.compile(r"""(?:[^\\"`$]|\\.|\$(?=[ |)/]|\Z))*""", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:\w+|[?$!#@*]|\{\w+\})", re.ASCII)
# Over a word with its quoted parts blanked. The globs among these differ between shells and their options.
_EXPANDS = re.compile(r"^~|[=:]~|^=\w|\{.*(,|\.\.).*\}|\[.*\]|\*\*|(^|/)\.[^/]*[*?]", re.DOTALL)


class Unknowable(ValueError):
    def __init__(self) -> None:
        super().__init__(UNKNOWABLE)


@dataclass(frozen=True)
class Word:
    text: str  # without its quotes. A part that is computed stays as it was written
    is_computed: bool = False
    is_glob: bool = False


ASSIGNS = Word("env")  # what stands before the variables that a line sets


@dataclass(frozen=True)
class Redirection:
    operator: str
    target: Word

    @property
    def opens_file(self) -> bool:
        is_copy = self.operator.endswith("&") and re.fullmatch("[0-9]+|-", self.target.text)
        return not (is_copy or self.operator.startswith("<<") or self.target.text == "/dev/null")


@dataclass
class Script:
    commands: list[list[Word]] = field(default_factory=list)
    redirections: list[Redirection] = field(default_factory=list)
    loops: bool = False


def parse(line: str) -> Script:
    if re.search(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]", line):
        raise Unknowable
    reader = _Reader(line.encode())
    root = Parser(_BASH).parse(reader.source).root_node
    if root.has_error or (reader.source[: root.start_byte] + reader.source[root.end_byte :]).strip(b" \t\n"):
        raise Unknowable
    reader.statement(root, 0)
    return reader.script


class _Reader:
    def __init__(self, source: bytes) -> None:
        self.source, self.script = source, Script()

    def statement(self, node: Node, depth: int) -> None:
        kind = node.type
        if depth > DEEPEST:
            raise Unknowable
        if kind in _GROUPS:
            self.script.loops |= kind == "while_statement"
            self._statements(node, depth)
        elif kind in ("command", "declaration_command", "unset_command"):
            self._command(node, depth)
        elif kind == "variable_assignment":
            self.script.commands.append([ASSIGNS, self._word(node, depth)])
        elif kind in _REDIRECTS:
            self._redirect(node, depth)
        elif kind == "for_statement":
            self._loop(node, depth)
        elif kind == "test_command" and re.fullmatch(r"\[ [^\[\]\n;&|#]* \]", text := self._text(node)):
            self._adopt(parse(f"test {text[2:-2]}"))
        elif kind == "comment" or (kind in _KEYWORDS and not node.is_named):
            if not self._starts_word(node) or (kind != "comment" and not self._ends_word(node)):
                raise Unknowable
        elif kind not in _PUNCTUATION:
            raise Unknowable

    def _statements(self, node: Node, depth: int) -> None:
        children = self._children(node, _BLANKS if node.type == "redirected_statement" else _BLANK_LINES)
        for first, second in pairwise(children):
            are_statements = (
                first.is_named and second.is_named and second.type not in ("comment", *_REDIRECTS)
            )
            if (
                are_statements
                and node.type != "variable_assignments"
                and b"\n" not in self._gap(first, second)
            ):
                raise Unknowable
        for child in children:
            self.statement(child, depth + 1)

    def _command(self, node: Node, depth: int) -> None:
        settings: list[Word] = []
        words: list[Word] = []
        for child in self._children(node, _BLANKS):
            if child.type in _REDIRECTS:
                self._redirect(child, depth)
            elif child.type == "variable_assignment" and not words:
                settings.append(self._word(child, depth))
            else:
                words.append(self._word(child, depth))
        if words and words[0].text in _RESERVED:
            raise Unknowable
        self.script.commands += filter(None, (settings and [ASSIGNS, *settings], words))

    def _loop(self, node: Node, depth: int) -> None:
        self.script.loops = True
        for child in self._children(node, _BLANK_LINES):
            if child.type == "variable_name":
                self.script.commands.append([ASSIGNS, Word(f"{self._text(child)}=$@", is_computed=True)])
            elif child.type == "do_group":
                self.statement(child, depth + 1)
            elif child.type not in (";", "for", "in"):
                self._word(child, depth)

    def _redirect(self, node: Node, depth: int) -> None:
        if node.type == "heredoc_redirect":
            return self._heredoc(node, depth)
        parts = self._children(node, _BLANKS)
        if parts[0].type == "file_descriptor" and not re.fullmatch("[0-9]", self._text(parts.pop(0))):
            raise Unknowable
        operator, *targets = parts
        if operator.type in (">&-", "<&-") and not targets and self._ends_word(operator):
            return self.script.redirections.append(Redirection(operator.type[:2], Word("-")))
        if len(targets) != 1:  # the others are the command's arguments
            raise Unknowable
        return self.script.redirections.append(Redirection(operator.type, self._word(targets[0], depth)))

    def _heredoc(self, node: Node, depth: int) -> None:
        """Its text is found again by bash's own rule, and the parser must have agreed."""
        parts = [each for each in node.children if each.type != "heredoc_body"]
        if len(parts) < 3 or (parts[1].type, parts[-1].type) != ("heredoc_start", "heredoc_end"):
            raise Unknowable
        operator, start, *rest, end = parts
        if self.source[node.start_byte : start.start_byte].rstrip(b" \t") != operator.type.encode():
            raise Unknowable
        named = re.fullmatch(r"""(['"]?)(\w+)\1""", self._text(start), re.ASCII)
        opening = self.source[start.end_byte : (rest or [start])[-1].end_byte]
        first, *lines = self.source[start.end_byte + len(opening) : end.end_byte].decode().split("\n")
        lines = [line.lstrip("\t") for line in lines] if operator.type == "<<-" else lines
        is_closed = named and lines[-1:] == [named[2]] and named[2] not in lines[:-1]
        if not (named and is_closed) or first.strip(" \t") or b"\n" in opening:
            raise Unknowable
        body = "\n".join(lines[:-1])
        is_alone = self.source[end.end_byte : end.end_byte + 1] in b"\n"
        if not is_alone or (not named[1] and re.search(r"[$`\\]", body)):
            raise Unknowable
        self.script.redirections.append(Redirection(operator.type, Word(body)))
        for before, each in pairwise([start, *rest]):
            if self._gap(before, each).strip(b" \t"):
                raise Unknowable
            self.statement(each, depth + 1)

    def _word(self, node: Node, depth: int) -> Word:
        if not (self._starts_word(node) and self._ends_word(node)) or self._text(node).startswith("#"):
            raise Unknowable
        parts = list(self._parts(node, depth))
        bare = "".join(shown for _, shown in parts)
        follows = self.source[node.end_byte : node.end_byte + 1]
        if follows == b"(" or (follows in (b"<", b">") and re.fullmatch(r"[0-9]+|\{.*\}", bare)):
            raise Unknowable  # such as {name}>file, which sets a variable
        is_glob = "*" in bare or "?" in bare
        text = "".join(text for text, _ in parts)
        is_hidden = is_glob and re.search(r"(^|/)\.[^/]*[*?]", text)  # it may match `..`
        return Word(text, bool("$" in bare or _EXPANDS.search(bare) or is_hidden), is_glob)

    def _parts(self, node: Node, depth: int) -> Iterator[tuple[str, str]]:
        """Each part's text, and what the shell still sees of it: `_` if it is quoted, `$` if computed."""
        kind, text = node.type, self._text(node)
        if kind in ("command_name", "concatenation", "variable_assignment"):
            for child in self._children(node, re.compile(b"")):
                yield from self._parts(child, depth + 1)
        elif kind == "variable_name" and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
            raise Unknowable
        elif kind == "raw_string" and "'" not in text[1:-1]:
            yield text[1:-1], "_"
        elif kind == "string":
            yield from self._quoted(node, depth)
        elif kind in _SUBSTITUTIONS and not (text[0] == "`" and re.search(r"""[\\'"#`]""", text[1:-1])):
            if not re.match(r"`|[$<>]\((?!\()", text):
                raise Unknowable
            self._statements(node, depth + 1)
            yield text, "$"
        elif (kind in ("simple_expansion", "expansion") and _VARIABLE.fullmatch(text)) or (
            kind == "ansi_c_string" and re.fullmatch(r"\$'(?:[^'\\]|\\[^c'])*'", text)
        ):
            yield text, "$"
        elif (kind == "brace_expression" or not node.children) and _BARE.fullmatch(text):
            yield re.sub(r"\\(.)", r"\1", text), re.sub(r"\\.", "_", text)
        else:
            raise Unknowable

    def _quoted(self, node: Node, depth: int) -> Iterator[tuple[str, str]]:
        at, end = node.start_byte + 1, node.end_byte - 1
        if self.source[at - 1 : at] != b'"':
            raise Unknowable
        for child in [*(each for each in node.named_children if each.type != "string_content"), None]:
            text = self.source[at : child.start_byte if child else end].decode()
            if not _IN_QUOTES.fullmatch(text):
                raise Unknowable
            yield re.sub(r'\\(?:\n|([$`"\\]))', r"\1", text), "_"
            if child:
                yield from self._parts(child, depth + 1)
                at = child.end_byte

    def _adopt(self, other: Script) -> None:
        self.script.commands += other.commands
        self.script.redirections += other.redirections

    def _children(self, node: Node, blank: re.Pattern[bytes]) -> list[Node]:
        edges = [edge for child in node.children for edge in (child.start_byte, child.end_byte)]
        edges = [node.start_byte, *edges, node.end_byte]
        if not all(blank.fullmatch(self.source, *gap) for gap in zip(edges[::2], edges[1::2], strict=True)):
            raise Unknowable
        if any(not child.is_named and self._text(child) != child.type for child in node.children):
            raise Unknowable
        return list(node.children)

    def _starts_word(self, node: Node) -> bool:
        return self.source[max(node.start_byte - 1, 0) : node.start_byte] in b" \t\n;&|()<>`"

    def _ends_word(self, node: Node) -> bool:
        after = self.source[node.end_byte : node.end_byte + 2]
        return after[:1] in b" \t\n;&|()<>`" and after not in (b"<(", b">(")

    def _gap(self, first: Node, second: Node) -> bytes:
        return self.source[first.end_byte : second.start_byte].replace(b"\\\n", b"")

    def _text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode()
