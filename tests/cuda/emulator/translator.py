"""A PTX entry as LLVM IR for the host: `resume(thread, context)` runs one thread until it must wait.

Registers live in the thread's row, so a thread can stop anywhere and carry on later.
"""

import re

from tests.cuda.emulator.state import SHARED_BITS, Slot, Wait

SPECIAL_REGISTERS = {
    "%tid.x": Slot.THREAD,
    "%ctaid.x": Slot.BLOCK,
    "%ntid.x": Slot.THREADS,
    "%nctaid.x": Slot.BLOCKS,
}
# The context is a row of words: these addresses, then the kernel's parameters.
CONTEXT = ["machine", "arrays", "history", "access"]


def llvm_type(ptx_type):
    return {"pred": "i1", "f32": "float", "f64": "double"}.get(ptx_type) or f"i{int(ptx_type[1:])}"


def bits_of(ptx_type):
    return 1 if ptx_type == "pred" else int(ptx_type[1:])


class Translator:
    """Offers the instructions what they are built from. Values are LLVM names or constants, as text."""

    def __init__(self, entry):
        self.entry = entry
        self.slots = dict(SPECIAL_REGISTERS)
        self.words = len(Slot)
        self.shared_addresses = {name: n << SHARED_BITS for n, name in enumerate(entry.shared_bytes, 1)}
        self.lines, self.declarations, self.resumptions = [], set(), []
        self.line = 0  # of the PTX

    def translate(self, execute):
        for item in self.entry.body:
            if isinstance(item, str):
                self.enter(f'"{item}"')
                continue
            self.line = item.line
            if item.guard:
                guarded, after = self.fresh_label("guarded"), self.fresh_label("after")
                self.emit(f"br i1 {self.read(item.guard, 'pred')}, label %{guarded}, label %{after}")
                self.emit(f"{guarded}:")
            execute(self, item)
            if item.guard:
                self.enter(after)
        return self._module()

    def _module(self):
        cases = " ".join(f"i64 {line}, label %resume{line}" for line in self.resumptions)
        prologue = [
            f"%{name}.at = getelementptr ptr, ptr %context, i64 {n}\n%{name} = load ptr, ptr %{name}.at"
            for n, name in enumerate(CONTEXT)
        ]
        return "\n".join(
            [
                *sorted(self.declarations),
                "define void @resume(ptr %thread, ptr %context) {",
                *prologue,
                "%line = load i64, ptr %thread",
                f"switch i64 %line, label %start [{cases}]",
                "start:",
                *self.lines,
                "unreachable\n}",
            ]
        )

    def emit(self, text):
        self.lines.append(text)

    def value(self, expression):
        name = f"%v{len(self.lines)}"
        self.emit(f"{name} = {expression}")
        return name

    def fresh_label(self, purpose):
        return f"{purpose}{len(self.lines)}"

    def enter(self, label):
        self.emit(f"br label %{label}\n{label}:")

    def end_block(self, terminator):
        self.emit(f"{terminator}\n{self.fresh_label('unreached')}:")

    def call(self, function, kind, *arguments):
        """An LLVM intrinsic whose arguments and result are all of one type."""
        suffix = {"float": "f32", "double": "f64"}.get(kind, kind)
        return self.call_typed(f"llvm.{function}.{suffix}", kind, *[(kind, value) for value in arguments])

    def call_typed(self, name, result, *arguments):
        self.declarations.add(f"declare {result} @{name}({', '.join(kind for kind, _ in arguments)})")
        return self.value(f"call {result} @{name}({', '.join(' '.join(pair) for pair in arguments)})")

    def get(self, slot, kind):
        return self.value(f"load {kind}, ptr {self._address_of(slot)}")

    def set(self, slot, kind, value):
        self.emit(f"store {kind} {value}, ptr {self._address_of(slot)}")

    def _address_of(self, slot):
        return self.value(f"getelementptr i64, ptr %thread, i64 {int(slot)}")

    def _slot_of(self, register):
        if register not in self.slots:
            self.slots[register], self.words = self.words, self.words + 1
        return self.slots[register]

    def parameter(self, name, kind):
        index = len(CONTEXT) + list(self.entry.parameter_bits).index(name)
        return self.value(f"load {kind}, ptr {self.value(f'getelementptr i64, ptr %context, i64 {index}')}")

    def lane(self):
        return self.value(f"and i32 {self.get(Slot.THREAD, 'i32')}, 31")

    def read(self, operand, ptx_type):
        kind = llvm_type(ptx_type)
        if operand.startswith("!"):
            return self.value(f"xor i1 {self.read(operand[1:], 'pred')}, true")
        if operand in self.shared_addresses:
            return str(self.shared_addresses[operand])
        if operand == "%lanemask_lt":
            return self.value(f"sub i32 {self.value(f'shl i32 1, {self.lane()}')}, 1")
        if re.fullmatch(r"0[fd][0-9A-F]+|-?(0x[0-9A-Fa-f]+|\d+)U?", operand):
            is_float = operand[:2] in ("0f", "0d")
            number = int(operand[2:], 16) if is_float else int(operand.rstrip("U"), 0)
            bits = bits_of(ptx_type)
            return f"bitcast (i{bits} {number % 2**bits} to {kind})"
        if operand not in self.slots and not re.fullmatch(r"%[a-z]+\d+", operand):
            raise NotImplementedError(f"the operand {operand} on line {self.line}")
        return self.get(self._slot_of(operand), kind)

    def write(self, register, ptx_type, value):
        """Integers fill the slot, since PTX lets a load or a conversion target a wider register."""
        kind = llvm_type(ptx_type)
        if ptx_type[0] in "bsu" and kind != "i64":
            value, kind = (
                self.value(f"{'sext' if ptx_type[0] == 's' else 'zext'} {kind} {value} to i64"),
                "i64",
            )
        self.set(self._slot_of(register), kind, value)

    def stop_if(self, condition, fault=None):
        """Without a fault, one has been recorded already."""
        stop, go_on = self.fresh_label("stop"), self.fresh_label("go")
        self.emit(f"br i1 {condition}, label %{stop}, label %{go_on}\n{stop}:")
        if fault is not None:
            self.emit(f"store i64 {fault.value}, ptr %machine")
        self.emit(f"store i64 {self.line}, ptr %thread\nret void\n{go_on}:")

    def wait(self, reason):
        self.set(Slot.LINE, "i64", self.line)
        self.set(Slot.WAIT, "i64", reason.value)
        if reason == Wait.EXITED:
            self.end_block("ret void")
        else:
            self.emit(f"ret void\nresume{self.line}:")
            self.resumptions.append(self.line)
