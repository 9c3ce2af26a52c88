"""The command's verbs, flags and values, from its `-h`."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

FLAG = re.compile(r"^ {2,6}(-\w)?(?:, )?(--[\w-]+)?( <\S[^>]*>)?(?:  |$)")


def of(binary: Path, listed: set[str]) -> set[str]:
    """Help names only some flags' values. A `listed` value of another flag is tried instead."""

    def run(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([binary, *arguments, "-h"], capture_output=True, text=True)

    def walk(*verbs: str) -> Iterator[str]:
        text = run(*verbs).stdout
        yield from described(" ".join(["colfmt", *verbs]), text)
        for section in re.findall(r"^Commands:\n(.*?)\n\n", text, re.DOTALL | re.MULTILINE):
            for verb in re.findall(r"^  (?!help )(\S+)", section, re.MULTILINE):
                yield from walk(*verbs, verb)

    lines = set(walk())
    values = [line for line in listed - lines if re.fullmatch(r"[\w -]+ --[\w-]+=\S+", line)]
    return lines | {line for line in values if run(*line.split()[1:]).returncode == 0}


def described(name: str, text: str) -> Iterator[str]:
    yield name
    usage = re.findall(r"^Usage: (.*)", text, re.MULTILINE)[0]
    yield from (f"{name} requires {flag}" for flag in re.findall(r" (--[\w-]+)", usage))
    operands = re.findall(r"[<\[](?!OPTIONS)\S+", re.sub(r"--\S+ <[^>]*>", "", usage))
    for number, operand in enumerate(operands, start=1):
        yield f"{name} takes operand {number}"
        if operand.startswith("<"):
            yield f"{name} requires operand {number}"
        if operand.endswith("..."):
            yield f"{name} repeats operand {number}"
    # A long flag's description starts on the next line.
    for entry in re.sub(r"\n {10}", "  ", text).splitlines():
        if match := FLAG.match(entry):
            short, long, value = match.groups()
            yield from (f"{name} {flag}{' VALUE' * bool(value)}" for flag in (short, long) if flag)
            for choices in re.findall(r"\[possible values: (.*?)\]", entry):
                yield from (f"{name} {long}={choice}" for choice in choices.split(", "))
                for default in re.findall(r"\[default: (\S+)\]", entry):
                    yield f"{name} {long} is by default {default}"
