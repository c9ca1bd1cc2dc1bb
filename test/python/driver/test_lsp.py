"""`hkc lsp`, driven by pygls's client."""

import asyncio
import json
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from command import EXAMPLES, HKC, ROOT
from lsprotocol import types
from pygls.lsp.client import LanguageClient

GEMM = """// C = A · Bᵀ, the shape of a linear layer.
kernel gemm(A: bf16[M, K], B: bf16[N, K], out C: bf16[M, N]) {
  grid m in tiles(M), n in tiles(N) {
    var acc = f32[m, n](0)
    for k in tiles(K) {
      acc += dot[k](A[m, k], B[n, k])
    }
    C[m, n] = bf16(acc)
  }
}
"""


class Editor:
    """One buffer. A place in it is given as text around a `‸`."""

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self.client = LanguageClient("test", "1")
        self.published = asyncio.Queue()
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda parameters: self.published.put_nowait(parameters)
        )
        self.wait(self.client.start_io(str(HKC), "lsp"))
        self.ask("initialize", types.InitializeParams(types.ClientCapabilities()))

    def wait(self, awaitable):
        return self.loop.run_until_complete(awaitable)

    def call(self, function, *arguments):
        async def within_loop():
            result = function(*arguments)
            return await result if result is not None else None

        return self.wait(within_loop())

    def ask(self, method, parameters):
        return self.call(getattr(self.client, method + "_async"), parameters)

    def diagnostics(self):
        while (latest := self.wait(self.published.get())).version != self.version:
            pass
        return list(latest.diagnostics)

    def open(self, text, uri=None):
        self.text, self.version = text, getattr(self, "version", 0) + 1
        self.uri = uri or Path("a folder/k é.tile").absolute().as_uri()
        self.document = types.TextDocumentIdentifier(self.uri)
        item = types.TextDocumentItem(self.uri, "tile", self.version, text)
        self.call(self.client.text_document_did_open, types.DidOpenTextDocumentParams(item))
        return self.diagnostics()

    def position(self, offset):
        *lines, last = re.split(r"\r?\n", self.text[:offset])
        return types.Position(len(lines), len(last.encode("utf-16-le")) // 2)

    def at(self, place):
        return self.position(self.text.index(place.replace("‸", "")) + place.index("‸"))

    def splice(self, begin, end, new):
        where = types.Range(self.position(begin), self.position(end))
        self.text, self.version = self.text[:begin] + new + self.text[end:], self.version + 1
        self.call(
            self.client.text_document_did_change,
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(self.version, self.uri),
                [types.TextDocumentContentChangePartial(where, new)],
            ),
        )
        return self.diagnostics()

    def replace(self, old, new):
        begin = self.text.index(old)
        return self.splice(begin, begin + len(old), new)

    def hover(self, place):
        answer = self.ask("text_document_hover", types.HoverParams(self.document, self.at(place)))
        return answer and answer.contents.value

    def definition(self, place):
        parameters = types.DefinitionParams(self.document, self.at(place))
        return next(iter(self.ask("text_document_definition", parameters)), None)

    def complete(self, place):
        parameters = types.CompletionParams(self.document, self.at(place))
        return {item.label for item in self.ask("text_document_completion", parameters).items}

    def format(self):
        parameters = types.DocumentFormattingParams(self.document, types.FormattingOptions(2, True))
        return list(self.ask("text_document_formatting", parameters))


@pytest.fixture
def editor():
    running = Editor()
    yield running
    running.ask("shutdown", None)
    running.call(running.client.exit, None)
    assert running.wait(running.client._server.wait()) == 0
    running.wait(running.client.stop())
    running.loop.close()


def test_diagnostics_follow_the_typing(editor):
    assert editor.open(GEMM.replace("\n", "\r\n")) == []
    (error,) = editor.replace("C[m, n] = bf16(acc)", 'print("😀 é"); C[m, n] = acc')
    assert "[narrowing]" in error.message
    assert error.range == types.Range(editor.at("] = ‸acc"), editor.at("] = acc‸"))
    assert editor.replace("] = acc", "] = bf16(acc)") == []
    # The back end answers once the typing pauses.
    end = len(editor.text)
    assert editor.splice(end, end, "schedule gemm { tile k = 1024, m = 256 }") == []
    (error,) = editor.diagnostics()
    assert "of LDS" in error.message
    assert error.range.start == editor.at("tile ‸k = 1024")
    assert editor.definition("tile ‸k =").range.start == editor.at("for ‸k")
    assert {"m", "k", "pingpong"} <= editor.complete("gemm { ‸tile")


def test_hover_gives_type_axes_and_layout(editor):
    editor.open(GEMM, "untitled:Untitled-1")
    acc = editor.hover("bf16(a‸cc)")
    assert "acc: f32[m, n]" in acc
    assert re.search(r"registers \[.*lanes \[.*waves \[", acc)
    assert "tile k = " in editor.hover("dot[‸k]")
    assert "the shape of a linear layer" in editor.hover("kernel ‸gemm")
    assert editor.hover("// ‸C") is None


def test_definitions_cross_scopes_and_files(editor):
    path = EXAMPLES / "split_decode.tile"
    assert editor.open(path.read_text(), path.as_uri()) == []
    assert editor.definition("(Partial, ‸Lse").range.start == editor.at("temp ‸Lse")
    assert editor.definition("merge_attention[‸p]").range.start == editor.at("axis ‸p")
    assert editor.definition("grid p in ‸Parts").range.start == editor.at("f32[‸Parts")
    found = editor.definition("‸attention_step[j]")
    lines = Path(unquote(urlparse(found.uri).path)).read_text().splitlines()
    assert lines[found.range.start.line].startswith("fn attention_step[j]")
    assert editor.definition('"std/‸softmax').uri == found.uri
    assert "f32[g, j]" in editor.hover("let ‸scores")
    assert "standing in" in editor.hover("let ‸scores")


def test_math_needs_no_import(editor):
    assert editor.open("kernel k(out Y: f32[ceil]) { Y[ceil] = clamp(1, 2, 3) }") == []
    assert "fn clamp(x, low, high)" in editor.hover("‸clamp")
    assert "fn clamp(" in Path(editor.definition("‸clamp").uri.removeprefix("file://")).read_text()
    assert editor.definition("Y[‸ceil]").range.start == editor.at("f32[‸ceil]")
    assert {"clamp", "popcount", "reshape"} <= editor.complete("= ‸clamp")


def test_faults_in_imports_show_at_the_call(editor):
    Path("a folder").mkdir()
    Path("a folder/lib.tile").write_bytes(b"// \xff\nfn f(x) { return x + missing }\n")
    (error,) = editor.open('import "lib.tile"\nkernel k(out Y: f32[1]) { Y[0] = f(1) }')
    assert error.range.start == editor.at("= ‸f(1)")
    assert "'missing' is not defined" in error.message
    assert error.related_information[0].location.uri.endswith("/lib.tile")
    assert "fn f(x)" in editor.hover("= ‸f(1)")


@pytest.mark.parametrize(
    "typed", ["let y = max(ac", "if ac", 'print("ac', "for i in ac", "C[m, ac", "@"]
)
def test_a_half_typed_line(editor, typed):
    errors = editor.open(GEMM.replace("    C[m, n] =", f"    {typed}\n    C[m, n] ="))
    assert len(errors) == 1
    assert "acc: f32[m, n]" in editor.hover("var ‸acc")
    assert editor.definition("bf16(‸acc)").range.start == editor.at("var ‸acc")
    offered = editor.complete(f"    ‸{typed}\n")
    assert {"acc", "m", "A", "K", "dot", "for"} <= offered
    assert "k" not in offered
    assert editor.format() == []


def test_typing_a_file_from_nothing(editor):
    path = EXAMPLES / "varlen_attention.tile"
    whole = path.read_text()
    editor.open("", path.as_uri())
    for start in range(0, len(whole), 7):
        errors = editor.splice(start, start, whole[start : start + 7])
        end = editor.position(len(editor.text))
        assert all(error.range.start <= end for error in errors)
        editor.ask("text_document_completion", types.CompletionParams(editor.document, end))
    assert errors == []
    assert editor.complete("i.‸end") == {"begin", "end", "size"}


def test_formatting(editor):
    editor.open("let  a=1 // 😀")
    (edit,) = editor.format()
    assert edit.new_text == "let a = 1  // 😀\n"
    assert edit.range.end == editor.position(len(editor.text))


def test_the_grammar_knows_the_types_and_keywords(editor):
    editor.open("kernel k() { }")
    rules = json.loads((ROOT / "editors/vscode/tile.tmLanguage.json").read_text())["patterns"]
    patterns = [re.compile(rule["match"]) for rule in rules if "match" in rule]
    for word in editor.complete("{ ‸}") | editor.complete("‸kernel"):
        is_type = re.fullmatch(r"(b?f|i|u|e)\d.*", word)
        uses = [word] if is_type else [word + " x", word + "(x)"]
        assert any(pattern.match(use) for pattern in patterns for use in uses), word


def test_damaged_messages_are_passed_over():
    bodies = [b"{", b"[" * 100_000, b'{"jsonrpc":"2.0","id":1,"method":"textDocument/hover"}']
    bodies += [
        b'{"jsonrpc":"2.0","id":2,"method":"shutdown"}',
        b'{"jsonrpc":"2.0","method":"exit"}',
    ]
    stream = b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(body), body) for body in bodies)
    result = subprocess.run([HKC, "lsp"], input=stream, capture_output=True, check=True)
    assert b'"code":-32602' in result.stdout
