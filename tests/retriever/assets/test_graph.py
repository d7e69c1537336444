"""The code graph, for each language. A name that ends in ? is a guess."""

import pytest

from agentmem_kv.errors import NotFound
from agentmem_kv.internal.v1.assets_pb2 import Edition
from agentmem_kv.tokens import ESTIMATE
from agentmem_retriever.assets import code_answers, reading
from agentmem_retriever.assets.code import graph as graph_module
from agentmem_retriever.assets.index import Index
from agentmem_retriever.assets.indexed import Indexed, pack, suffix_of
from agentmem_retriever.assets.shelf import Shelf
from agentmem_retriever.views.recall import RecallCall
from agentmem_retriever.views.view import Style

PYTHON = {
    "src/shop/__init__.py": "from .cart import Cart as Basket\nfrom . import tax\n",
    "src/shop/tax.py": "def rate(): ...\ndef vat(x):\n    return x * rate()\ndef unused(): ...\n",
    "src/shop/cart.py": """
import json
from shop import tax as t
class Base:
    def __init__(self): self.reset()
    def reset(self): pass
    def dumps(self): pass
class Cart(Base):
    def __init__(self, store: "Store"):
        super().__init__()
        self.store, self.lines = store, list[Store]()
    def reset(self): pass
    @property
    def size(self): return 0
    def __enter__(self): return self
    def total(self):
        self.store.save()
        json.dumps(1)
        return [t.vat(x) for x in range(self.size)]
class Store:
    def save(self): pass
class Draft:
    def save(self): pass
""",
    "main.py": """
from shop import Basket, tax
from shop.cart import *
def retry(work): return work()
def checkout(thing, stores: dict[str, Store]):
    with Basket(Store()) as cart:
        cart.total()
    thing.save()
def sync(stores: list[Store]):
    for store in stores: store.save()
def shadowed(rate): rate()
def later(): retry(tax.rate)
def noted():
    "vat() and rate() are only words here"  # vat()
checkout(1, 2)
""",
}
TYPESCRIPT = {
    "src/db/index.ts": 'export * from "./store.js";\nexport { default as open } from "./open";',
    "src/db/open.ts": 'import { Store } from "./store";\nexport default function connect(): Store { return new Store(); }',
    "src/db/store.ts": """
export interface Saver { save(): void }
export class Store implements Saver {
  constructor() { this.warm(); }
  warm = () => {};
  save() {}
}
export class Draft { save() {} }
""",
    "src/app.tsx": """
import { open, Store, Saver } from "@/db";
import * as util from "../lib/util";
class App {
  constructor(private store: Store) {}
  run() { [1].forEach(() => this.store.save()); }
}
export const main = async () => { (await open()).save(); util.pad(); };
function through(saver: Saver) { saver.save(); }
function Row() { return <b />; }
function List() { return <Row />; }
""",
    "lib/util.js": "function pad() {}\nfunction trim() {}\nmodule.exports = { pad, cut: trim };\nexports.wrap = function () { pad(); };",
    "lib/old.js": 'const { cut } = require("./util");\nfunction Old() {}\nOld.prototype.go = function () { cut(); };\nfunction use() { new Old().go(); }',
}
GO = {
    "go.mod": "module example.org/shop\n",
    "store/store.go": "package store\ntype Saver interface { Save() error }\ntype Base struct{}\n"
    "type Store struct { Base }\nfunc New() (*Store, error) { return &Store{}, check() }\n",
    "store/save.go": "package store\nfunc check() error { return nil }\nfunc (s *Store) Save() error { return check() }\n"
    "func (b Base) Close() {}\ntype Draft struct{}\nfunc (d Draft) Save() error { return nil }\n",
    "main.go": """package main
import ( "errors"; db "example.org/shop/store" )
type App struct { all []*db.Store }
func main() { s, err := db.New(); defer s.Close(); errors.New("x") }
func (a *App) Flush() { for _, s := range a.all { go func() { s.Save() }() } }
func through(s db.Saver) { s.Save() }
""",
}
RUST = {
    "Cargo.toml": '[package]\nname = "my-shop"\n',
    "src/lib.rs": "pub mod store;\nmod app;\npub use store::Store;\npub fn check() {}\n",
    "src/store/mod.rs": """
pub struct Store; pub struct Draft;
pub trait Saver { fn save(&self); }
impl Store { pub fn new() -> Result<Self, ()> { Self::warm(); Ok(Store) } fn warm() { super::check() } }
impl Saver for Store { fn save(&self) {} }
impl Draft { pub fn new() -> Draft { Draft } fn save(&self) {} }
""",
    "src/app.rs": """
use crate::{store::{self, Saver}, Store as Db};
struct App { db: Option<Box<Db>> }
fn run() -> Result<(), ()> { let db = store::Store::new()?; db.save(); Ok(()) }
impl App { fn flush(&self) { if let Some(db) = &self.db { db.save() } } }
fn through(saver: &dyn Saver) { saver.save() }
mod tests { use super::*; fn works() { assert!(run().is_ok()); } }
""",
    "tests/outside.rs": "fn public() { my_shop::check(); }",
}
JAVA = {
    "src/shop/db/Store.java": "package shop.db;\npublic class Store extends Base {\n public Store() { warm(); }\n"
    " public void save() {}\n public void save(int n) { save(); }\n public static Store open() { return new Store(); } }",
    "src/shop/db/Base.java": "package shop.db;\nclass Base { void warm() {} }\nclass Draft { void save() {} }",
    "src/shop/App.java": """package shop;
import shop.db.Store; import static shop.db.Store.open; import java.util.List;
class App {
  private List<Store> stores;
  void flush() { for (var store : stores) store.save(1); }
  void run(int flush) { open().save(); flush(); }
  void each() { stores.forEach(Store::save); }
}""",
}


def index_of(texts):
    shelf = Shelf()
    for path, text in texts.items():
        reading._index(indexed := Indexed(), "code", suffix_of(path), text.encode())
        assert not indexed.problem
        shelf.put(path, pack(indexed), indexed)
    return Index(Edition(kind="code", name="app", revision="abc123"), shelf, shelf.files, {})


def found(texts, relation, symbol):
    answer = index_of(texts).graph.find(relation, symbol, 100)
    assert answer.complete
    return {symbol.name + "?" * (not symbol.exact) for symbol in answer.symbols}


CART = "src.shop.cart"


@pytest.mark.parametrize(
    ("texts", "symbol", "callers"),
    [
        (PYTHON, "vat", f"{CART}.Cart.total"),
        (PYTHON, "tax.rate", "src.shop.tax.vat main.retry?"),
        (PYTHON, "unused", ""),
        (PYTHON, "Store.save", f"{CART}.Cart.total main.sync main.checkout?"),
        (PYTHON, "Draft.save", "main.checkout?"),
        (PYTHON, "Base.dumps", ""),
        (PYTHON, "Base.__init__", f"{CART}.Cart.__init__"),
        (PYTHON, "Cart.__init__", "main.checkout"),
        (PYTHON, "Cart.reset", f"{CART}.Base.__init__?"),
        (PYTHON, "Cart.size", f"{CART}.Cart.total"),
        (PYTHON, "Cart.__enter__", "main.checkout?"),
        (PYTHON, "src/shop/cart.py::Cart.total", "main.checkout"),
        (PYTHON, "checkout", "main"),
        (TYPESCRIPT, "Store.save", "src.app.App.run src.app.main src.app.through?"),
        (TYPESCRIPT, "connect", "src.app.main"),
        (TYPESCRIPT, "Store.constructor", "src.db.open.connect"),
        (TYPESCRIPT, "warm", "src.db.store.Store.constructor"),
        (TYPESCRIPT, "Row", "src.app.List"),
        (TYPESCRIPT, "pad", "src.app.main lib.util.wrap"),
        (TYPESCRIPT, "trim", "lib.old.Old.go"),
        (TYPESCRIPT, "Old.go", "lib.old.use"),
        (GO, "store.New", "main.main"),
        (GO, "check", "store.store.New store.save.Store.Save"),
        (GO, "Store.Save", "main.App.Flush main.through?"),
        (GO, "Draft.Save", "main.through?"),
        (GO, "(*Store).Save", "main.App.Flush main.through?"),
        (GO, "shop.check", "store.store.New store.save.Store.Save"),
        (GO, "Close", "main.main"),
        (RUST, "Store::new", "src.app.run"),
        (RUST, "Draft::new", ""),
        (RUST, "Store::save", "src.app.run src.app.App.flush src.app.through?"),
        (RUST, "warm", "src.store.mod.Store.new"),
        (RUST, "check", "src.store.mod.Store.warm tests.outside.public"),
        (RUST, "run", "src.app.tests.works"),
        (JAVA, "Store#save", "src.shop.App.flush src.shop.App.run src.shop.db.Store.save src.shop.App.each?"),
        (JAVA, "Draft.save", ""),
        (JAVA, "warm", "src.shop.db.Store.Store"),
        (JAVA, "Store.Store", "src.shop.db.Store.open"),
        (JAVA, "flush", "src.shop.App.run"),
    ],
)
def test_callers(texts, symbol, callers):
    assert found(texts, "callers", symbol) == set(callers.split())


@pytest.mark.parametrize(
    ("texts", "relation", "symbol", "expected"),
    [
        (PYTHON, "callees", "Cart.total", f"{CART}.Store.save src.shop.tax.vat {CART}.Cart.size"),
        (PYTHON, "callees", "retry", "src.shop.tax.rate?"),
        (PYTHON, "callees", "shadowed", ""),
        (PYTHON, "definitions", "save", f"{CART}.Store.save {CART}.Draft.save"),
        (PYTHON, "imports", "main.py", f"src.shop src.shop.tax {CART}"),
        (PYTHON, "importers", "tax.py", f"src.shop {CART} main"),
        (PYTHON, "impact", "vat", f"{CART}.Cart.total main.checkout main"),
        (
            PYTHON,
            "impact",
            "src/shop/tax.py",
            f"src.shop {CART} main {CART}.Cart.total main.checkout main.retry?",
        ),
        (TYPESCRIPT, "importers", "lib/util.js", "src.app lib.old"),
        (GO, "imports", "main.go", "store.store store.save"),
        (GO, "callees", "main.main", "store.store.New store.save.Base.Close"),
        (RUST, "importers", "src/store/mod.rs", "src.lib src.app"),
        (JAVA, "imports", "App.java", "src.shop.db.Store"),
    ],
)
def test_other_relations(texts, relation, symbol, expected):
    assert found(texts, relation, symbol) == set(expected.split())


def test_a_caller_has_the_line_of_its_call_and_a_limit_is_reported():
    graph = index_of(PYTHON).graph
    (caller,) = graph.find("callers", "vat", 10).symbols
    assert (caller.path, caller.line) == ("src/shop/cart.py", 19)
    cut = graph.find("callers", "Store.save", 2)
    assert (cut.complete, [symbol.exact for symbol in cut.symbols]) == (False, [True, True])
    with pytest.raises(NotFound, match="Nothing here defines 'absent'"):
        graph.find("callers", "absent", 10)


def test_a_folder_that_is_itself_a_package_resolves_its_own_name():
    texts = {"__init__.py": "", "a.py": "def f(): ...", "b.py": "from pkg.a import f\ndef g(): f()"}
    assert found(texts, "callers", "a.f") == {"b.g"}


def test_defining_a_class_calls_its_metaclass():
    text = (
        "class Meta(type):\n def __new__(*a): ...\nclass A(metaclass=Meta): ...\ndef f():\n class B(A): ..."
    )
    assert found({"m.py": text}, "callers", "Meta.__new__") == {"m?", "m.f?"}


def test_a_decorator_that_wraps_is_called_in_its_function_s_place():
    text = """
def guarded(f):
    def wrapper(*a): return f(*a)
    return cast(F, update_wrapper(wrapper, f))
def plain(f): return f
class App:
    @guarded
    def route(self):
        def register(view): ...
        return register
    @plain
    def run(self): ...
def typed(app: App): app.route(); app.run()
def untyped(app): app.route()(1)
"""
    # `guarded` hands both to a library, which may call them.
    assert found({"m.py": text}, "callers", "wrapper") == {"m.typed?", "m.untyped?", "m.guarded?"}
    assert found({"m.py": text}, "callers", "route") == {
        "m.typed?",
        "m.untyped?",
        "m.guarded.wrapper?",
        "m.guarded?",
    }
    # A parameter may be anything, so a decorator that returns its own leaves a guess too.
    assert found({"m.py": text}, "callers", "run") == {"m.typed?"}
    assert found({"m.py": text}, "callers", "register") == {"m.untyped?"}


def test_definitions_have_each_overload_and_survive_generic_call_signatures():
    assert len(index_of(JAVA).graph.find("definitions", "Store.save", 9).symbols) == 2
    text = "interface H {\n  <A>(a: A): A\n\n  // two\n  <B>(b: B): B\n}\ntype T = string\nconst f =\n  <C>(c: C) => c"
    assert found({"a.ts": text}, "definitions", "a.ts") == {"a.H", "a.T", "a.f"}


def test_cycles_end():
    texts = {
        "a.py": "from b import *\nfrom b import g\nclass A(B): ...\nx = x.y()\ndef f(): return g()\nA().z(f()())",
        "b.py": "from a import *\nclass B(A):\n def z(self): ...\ndef g(): return f()",
    }
    assert found(texts, "callers", "z") == {"a"}


def asked(query, budget_tokens=1000):
    return code_answers.answer(
        index_of(PYTHON), "", RecallCall(query=query), Style("code:app", budget_tokens, ESTIMATE)
    )


@pytest.mark.parametrize(
    ("query", "first_line"),
    [
        *(
            (query, "Callers of src.shop.tax.vat: 1")
            for query in (
                "callers of vat",
                "Who calls `vat()`?",
                "where is tax.vat used",
                "callers:vat",
                "What functions call vat?",
                "find all call sites of the function vat",
            )
        ),
        *(
            (query, "Callees of src.shop.tax.vat: 1")
            for query in ("callees vat", "What does vat call?", "functions called by vat")
        ),
        *((query, "Definitions of src.shop.tax.vat: 1") for query in ("vat", "where is vat defined?")),
        ("What breaks if I change vat?", "Impact of src.shop.tax.vat: 3"),
        ("who imports src/shop/tax.py", "Importers of src.shop.tax: 3"),
    ],
)
def test_a_question_in_words(query, first_line):
    assert asked(query).splitlines()[:2] == ["[code:app, at abc123]", first_line]


def test_a_question_that_names_no_symbol_is_left_to_search():
    assert asked("where is the total price rounded") is None
    assert "defines find." in asked("impact of find")


def test_the_map_has_the_most_used_first_and_keeps_to_its_budget():
    small, large = asked("map", 80), asked("map")
    assert ESTIMATE.count(small) <= 80
    assert "class Cart(Base):" in small
    assert "unused" in large
    assert "unused" not in small


def test_past_its_effort_a_search_still_matches_by_name_and_says_so(monkeypatch):
    monkeypatch.setattr(graph_module, "_MOST_EFFORT", 25)
    texts = {"a.py": "class A:\n def go(self): ...\n" + "".join(f"def f{n}(): A().go()\n" for n in range(9))}
    answer = index_of(texts).graph.find("callers", "go", 100)
    assert ([symbol.exact for symbol in answer.symbols], answer.complete) == ([True] * 2 + [False] * 7, False)


SAVE = "export function save(x: number) { return x }\n"
IMPORTED = 'import { save } from "./a";\n'
KEPT = 'import { keep } from "./a";\nexport function go() { keep(1) }'


@pytest.mark.parametrize(
    ("defining", "calling", "caller"),
    [
        (SAVE, 'import { save as $keep } from "./a";\nexport function go() { $keep(1) }', "b.go"),
        (SAVE + "export const keep = save<number>;", KEPT, "b.go"),
        (SAVE + "type F = () => void;\nexport const keep = save as F;", KEPT, "b.go?"),
        (SAVE + "export const keep = <F>save;", KEPT, "b.go"),
        (SAVE + "export const keep = save.bind(null);", KEPT, "b.go"),
        (SAVE, IMPORTED + "export function go() { save.call(null, 1) }", "b.go"),
        (SAVE, IMPORTED + "export function go(keep = save) { keep(1) }", "b.go?"),
        (SAVE, IMPORTED + "const api = { keep: save };\nexport function go() { api.keep(1) }", "b.go"),
        (SAVE, IMPORTED + "export function go() { const api = { keep: save, n: 1 }; api.keep(1) }", "b.go?"),
        (SAVE, 'import * as a from "./a";\nimport keep = a.save;\nexport function go() { keep(1) }', "b.go"),
        (
            "function save() {}\nexport = save;",
            'import keep = require("./a");\nfunction go() { keep() }',
            "b.go",
        ),
        (
            "function save() {}\nmodule.exports = save;",
            'const keep = require("./a");\nfunction go() { keep() }',
            "b.go",
        ),
        ("const save = memo(forwardRef(() => 1));\nexport { save as keep };", KEPT, "b.go"),
    ],
)
def test_a_typescript_function_keeps_its_callers_under_another_name(defining, calling, caller):
    assert found({"a.ts": defining, "b.ts": calling}, "callers", "save") == {caller}
