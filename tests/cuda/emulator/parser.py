"""PTX text as a list of instructions."""

import re
from dataclasses import dataclass

ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*\((.*?)\)(.*?)\{\n(.*)\n\}", re.S)
SHARED = re.compile(r"\.shared\s+\.align \d+ \.(?:\w+\.)?[a-z](\d+)\s+([\w$]+)(?:\[(\d+)\])?;")
STATEMENT = re.compile(r"(?:@(\S+)\s+)?([\w.:]+)\s*(.*)")
OPERAND = re.compile(r"\{.*?\}|[^,\s]+")


@dataclass(frozen=True)
class Instruction:
    line: int
    guard: str | None  # the predicate that it runs under
    opcode: str
    modifiers: list[str]
    operands: list[str]

    @property
    def type(self):
        return self.modifiers[-1]


@dataclass(frozen=True)
class Entry:
    name: str
    parameter_bits: dict[str, int]
    max_threads: int
    shared_bytes: dict[str, int]
    body: list[Instruction | str]  # a string is a label


def parse(ptx):
    entry = ENTRY.search(ptx)
    name, parameters, directives, body = entry.groups()
    first_line = ptx.count("\n", 0, entry.start(4)) + 1
    return Entry(
        name,
        {
            name: int(bits)
            for bits, name in re.findall(r"\.param \.[a-z](\d+)[^,]*?([\w$]+)\s*(?:,|$)", parameters)
        },
        int(re.search(r"\.maxntid (\d+)", directives)[1]),
        {name: int(bits) // 8 * int(count or 1) for bits, name, count in SHARED.findall(ptx)},
        [item for line, text in enumerate(body.split("\n"), first_line) for item in _parse_line(line, text)],
    )


def _parse_line(line, text):
    for piece in text.partition("//")[0].split(";"):
        statement = piece.strip().lstrip("{}").strip()  # braces around statements only scope register names
        if statement.endswith(":"):
            yield statement[:-1]
        elif statement and not statement.startswith("."):
            guard, name, operands = STATEMENT.fullmatch(statement).groups()
            opcode, *modifiers = name.split(".")
            yield Instruction(line, guard, opcode, modifiers, OPERAND.findall(operands))
