"""`scripts/check-api` fails on each kind of break, in a small crate, command and module."""

import os
import subprocess
import types
from pathlib import Path

import command_lines
import promises
import pytest
import python_lines
from rust_lines import Workspace

RUSTDOC = Path(__file__).parents[2] / "scripts" / "api" / "rustdoc"

CRATE = """
mod private { pub struct Secret; }
#[doc(hidden)] pub mod internal { pub fn anything() {} }
pub mod more { pub use crate::Reader; }
/// ```
/// ```
#[derive(Clone)] pub struct Reader(Box<u8>);
impl Reader { pub fn take(&self, rows: &[u64]) -> Option<Report> { None } }
/// ```
/// ```
#[non_exhaustive] pub struct Report { pub rows: u64 }
/// ```rust
/// ```
#[non_exhaustive] pub enum Codec { Lz4, Zstd(i32) }
/// ```
/// ```
pub trait Source: Send { fn size(&self) -> u64; fn is_remote(&self) -> bool { false } }
"""

HELP = """Print rows

Usage: colfmt cat [OPTIONS] --column <NAME> <PATH>... [DEST]

Options:
      --column <NAME>    Which
  -n, --limit <N>        At most so many
      --explain          Say why
  -f, --format <FORMAT>
          How [default: table] [possible values: table, csv]
"""

MODULE = """
from typing import Literal
__all__ = ["Scan", "write", "Corrupt"]
class Corrupt(ValueError): ...
class Scan:
    @property
    def schema(self): ...
    def take(self, rows, columns=None): ...
    def __len__(self): ...
def write(data, *, overwrite=False, profile: "Literal['scan', 'old'] | Unknown" = "scan"): ...
"""


def changed(text, old, new):
    assert old in text
    return text.replace(old, new)


def breaks(before, after):
    return "\n".join(promises.broken([before], after, {}))


def documented(source, folder):
    (folder / "small.rs").write_text(source)
    flags = "--edition=2024 -Zunstable-options --output-format=json --document-hidden-items"
    subprocess.run([RUSTDOC, *flags.split(), "small.rs"], cwd=folder, check=True)
    return Workspace([folder / "doc" / "small.json"])


@pytest.fixture(scope="module")
def crate(tmp_path_factory):
    return documented(CRATE, tmp_path_factory.mktemp("crate"))


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("pub fn take", "fn take", "small::Reader::take fn"),
        ("&[u64]", "&[u32]", "small::Reader::take fn(&self, &[u64])"),
        ("take(&self", "take(&mut self", "small::Reader::take fn(&self"),
        ("#[derive(Clone)]", "", "small::Reader impl Clone"),
        ("Box<u8>", "std::rc::Rc<u8>", "small::Reader impl Send"),
        ("Box<u8>", "std::cell::Cell<u8>", "small::Reader impl Sync"),
        ("pub use crate::Reader;", "", "small::more::Reader"),
        ("pub rows: u64", "pub rows: u32", "small::Report::rows field u64"),
        ("Lz4, ", "", "small::Codec::Lz4"),
        ("Zstd(i32)", "Zstd(i32, bool)", "small::Codec::Zstd"),
        ("Source: Send", "Source: Send + Sync", "small::Source trait: Send"),
        ("bool { false }", "bool;", "newly required: small::Source requires is_remote"),
    ],
)
def test_a_rust_item_cannot_go_or_change(crate, tmp_path, old, new, report):
    assert report in breaks(crate.lines, documented(changed(CRATE, old, new), tmp_path).lines)


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("```rust", "```no_run", "no example that runs: small::Codec"),
        ("pub mod more {", "pub mod more { pub struct New(u8);", "runs: small::more::New"),
        ("#[non_exhaustive] pub enum", "pub enum", "non_exhaustive]: small::Codec"),
        ("#[non_exhaustive] pub struct", "pub struct", "non_exhaustive]: small::Report"),
        ("pub fn take", "#[doc(hidden)] pub fn take", "not in `internal`: small::Reader::take"),
        ("Option<Report>", "Option<private::Secret>", "private, or a dependency's"),
    ],
)
def test_a_rust_item_that_could_not_last_is_a_fault(tmp_path, old, new, fault):
    assert fault in "\n".join(documented(changed(CRATE, old, new), tmp_path).faults)


def test_rust_may_grow_and_change_within(crate, tmp_path):
    grown = changed(CRATE, "Lz4,", "Lz4, Snappy,").replace("rows: &", "numbers: &")
    grown = changed(grown, "u64; fn", "u64 { 0 } fn").replace("anything", "another")
    after = documented(grown, tmp_path)
    assert (breaks(crate.lines, after.lines), after.faults) == ("", set())
    assert after.lines - crate.lines == {"small::Codec::Snappy variant"}


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("--limit", "--most", "cat --limit VALUE"),
        ("-n, ", "    ", "cat -n VALUE"),
        ("--explain ", "--explain <HOW>", "cat --explain"),
        ("table, csv", "table", "cat --format=csv"),
        ("default: table", "default: csv", "cat --format is by default table"),
        ("<PATH>...", "<PATH>", "cat repeats operand 1"),
        (" [DEST]", "", "cat takes operand 2"),
        ("[DEST]", "<DEST>", "newly required: cat requires operand 2"),
        ("[OPTIONS]", "[OPTIONS] --limit <N>", "newly required: cat requires --limit"),
    ],
)
def test_a_flag_cannot_go_or_change(old, new, report):
    before, after = (
        set(command_lines.described("cat", t)) for t in (HELP, changed(HELP, old, new))
    )
    assert report in breaks(before, after)


def test_a_verb_or_a_value_that_the_command_refuses_is_gone():
    gone = {"colfmt table vacuum", "colfmt convert --compression=lzo"}
    listed = {"colfmt table compact", "colfmt convert --compression=zstd:9", *gone}
    assert listed - command_lines.of(Path(os.environ["COLFMT"]), listed) == gone


def module_lines(source):
    module = types.ModuleType("small")
    exec(source, vars(module))
    return python_lines.of([module])


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ('"write", ', "", "small.write()"),
        ("def take", "def _take", "small.Scan.take()"),
        ("@property", "", "small.Scan.schema"),
        ("__len__", "_len", "small.Scan.__len__"),
        ("(ValueError)", "(OSError)", "small.Corrupt is a ValueError"),
        ("overwrite=False, ", "", "small.write() takes overwrite by name"),
        ("overwrite=False", "overwrite=True", "small.write() takes overwrite, by default False"),
        ("rows, columns", "rows, *, columns", "small.Scan.take() takes columns as argument 2"),
        (", 'old'", "", "small.write() takes profile='old'"),
        ("data, *,", "data, *, path,", "newly required: small.write() requires path"),
    ],
)
def test_a_python_name_or_argument_cannot_go_or_change(old, new, report):
    assert report in breaks(module_lines(MODULE), module_lines(changed(MODULE, old, new)))


def test_python_may_gain_options_and_defaults():
    grown = changed(MODULE, "data, *,", "data=None, *, threads=1,")
    assert breaks(module_lines(MODULE), module_lines(grown)) == ""


def test_deleting_a_line_from_the_listing_does_not_withdraw_it(tmp_path):
    def git(command):
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        subprocess.run(["git", *identity, *command.split()], cwd=tmp_path, check=True)

    git("init --quiet")
    for text in ["a fn()\nb fn()\n", "a fn()\n"]:
        (tmp_path / "rust.txt").write_text(text)
        git("add rust.txt")
        git("commit --quiet --no-gpg-sign --message=list")
    earlier = promises.versions(tmp_path / "rust.txt")
    assert promises.broken(earlier, {"a fn()"}, {}) == ["gone or changed: b fn()"]


def test_a_signature_may_be_widened_but_not_renamed():
    widened = promises.successors("a fn(&str) => a fn(impl AsRef<str>)\nb fn() => c fn()\n")
    found = promises.broken(
        [{"a fn(&str)", "b fn()"}], {"a fn(impl AsRef<str>)", "c fn()"}, widened
    )
    assert found == ["gone or changed: b fn()"]
