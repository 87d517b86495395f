"""What each PTX opcode does. Anything unknown is refused, never guessed."""

from tests.cuda.emulator import arithmetic
from tests.cuda.emulator.state import Access, Fault, Slot, Wait
from tests.cuda.emulator.translator import bits_of, llvm_type


def members(operand):
    return [name.strip() for name in operand.strip("{}").split(",")]


def move(t, op):
    """A generic address is taken to be a global one, so `cvta` is a move as well."""
    if "{" in "".join(op.operands) or (op.opcode == "cvta" and "global" not in op.modifiers):
        raise NotImplementedError(op)
    t.write(op.operands[0], op.type, t.read(op.operands[1], op.type))


def checked_addresses(t, op, operand, count, kind):
    """Where each element of the access lies in the host's memory."""
    shared = "shared" in op.modifiers
    if not (shared or "global" in op.modifiers):
        raise NotImplementedError(op)
    base, _, offset = operand.strip("[]").partition("+")
    address = t.value(f"add i64 {t.read(base, 'u64')}, {offset or 0}")
    if shared:
        address = t.value(f"and i64 {address}, {2**32 - 1}")
    size = bits_of(op.type) // 8
    numbers = (t.get(Slot.THREAD, "i64"), address, size * count, kind.value, int(shared))
    arguments = ", ".join(f"i64 {number}" for number in numbers)
    host = t.value(f"call ptr %access(ptr %machine, ptr %arrays, ptr %history, {arguments})")
    t.stop_if(t.value(f"icmp eq ptr {host}, null"))
    return [t.value(f"getelementptr i8, ptr {host}, i64 {size * n}") for n in range(count)]


def load(t, op):
    kind, registers = llvm_type(op.type), members(op.operands[0])
    if "param" in op.modifiers:
        values = [t.parameter(op.operands[1].strip("[]"), kind)]
    else:
        addresses = checked_addresses(t, op, op.operands[1], len(registers), Access.READ)
        values = [t.value(f"load {kind}, ptr {address}") for address in addresses]
    for register, value in zip(registers, values, strict=True):
        t.write(register, op.type, value)


def store(t, op):
    values = [t.read(operand, op.type) for operand in members(op.operands[1])]
    addresses = checked_addresses(t, op, op.operands[0], len(values), Access.WRITE)
    for value, address in zip(values, addresses, strict=True):
        t.emit(f"store {llvm_type(op.type)} {value}, ptr {address}")


def atomic_add(t, op):
    if "add" not in op.modifiers:
        raise NotImplementedError(op)
    kind = llvm_type(op.type)
    [address] = checked_addresses(t, op, op.operands[-2], 1, Access.ATOMIC)
    old = t.value(f"load {kind}, ptr {address}")
    new = t.value(
        f"{'fadd' if op.type[0] == 'f' else 'add'} {kind} {old}, {t.read(op.operands[-1], op.type)}"
    )
    t.emit(f"store {kind} {new}, ptr {address}")
    if op.opcode == "atom":
        t.write(op.operands[0], op.type, old)


def wait_for_warp(t, mask, reason):
    t.stop_if(t.value(f"icmp ne i32 {t.read(mask, 'b32')}, -1"), Fault.PARTIAL_WARP_MASK)
    t.wait(reason)


def barrier(t, op):
    if op.modifiers == ["warp", "sync"]:
        wait_for_warp(t, op.operands[0], Wait.WARP_BARRIER)
    elif op.modifiers == ["sync"] and op.operands == ["0"]:
        t.wait(Wait.BARRIER)
    else:
        raise NotImplementedError(op)


def vote(t, op):
    t.set(Slot.VALUE, "i64", t.value(f"zext i1 {t.read(op.operands[1], 'pred')} to i64"))
    wait_for_warp(t, op.operands[2], Wait.BALLOT)
    result = t.get(Slot.RESULT, "i32")
    if op.modifiers[1] != "ballot":
        test, votes = {"any": ("ne", 0), "all": ("eq", -1)}[op.modifiers[1]]
        result = t.value(f"icmp {test} i32 {result}, {votes}")
    t.write(op.operands[0], op.type, result)


def shuffle(t, op):
    """Across the whole warp. A lane whose source lies past the clamp keeps its own value."""
    mode, lane = op.modifiers[1], t.lane()
    register, _, predicate = op.operands[0].partition("|")
    step, clamp = t.value(f"and i32 {t.read(op.operands[2], 'b32')}, 31"), t.read(op.operands[3], "b32")
    t.stop_if(t.value(f"icmp ugt i32 {clamp}, 31"), Fault.PARTIAL_WARP_MASK)
    combine = {"up": "sub", "down": "add", "bfly": "xor"}
    source = step if mode == "idx" else t.value(f"{combine[mode]} i32 {lane}, {step}")
    inside = t.value(f"icmp {'sge' if mode == 'up' else 'sle'} i32 {source}, {clamp}")
    source = t.value(f"select i1 {inside}, i32 {source}, i32 {lane}")
    t.set(Slot.SOURCE, "i64", t.value(f"zext i32 {source} to i64"))
    t.set(Slot.VALUE, "i32", t.read(op.operands[1], "b32"))
    if predicate:
        t.write(predicate, "pred", inside)
    wait_for_warp(t, op.operands[4], Wait.SHUFFLE)
    t.write(register, "b32", t.get(Slot.RESULT, "i32"))


OPCODES = {
    "mov": move,
    "cvta": move,
    "ld": load,
    "st": store,
    "atom": atomic_add,
    "red": atomic_add,
    "bar": barrier,
    "barrier": barrier,
    "vote": vote,
    "shfl": shuffle,
    "bra": lambda t, op: t.end_block(f'br label %"{op.operands[0]}"'),
    "ret": lambda t, op: t.wait(Wait.EXITED),
    "cvt": arithmetic.convert,
    "setp": arithmetic.compare,
    "selp": arithmetic.select,
    "shl": arithmetic.shift,
    "shr": arithmetic.shift,
    "shf": arithmetic.funnel_shift,
    "bfe": arithmetic.bit_field,
    "bfi": arithmetic.bit_field,
}


def execute(t, op):
    if op.opcode in OPCODES:
        OPCODES[op.opcode](t, op)
    elif op.modifiers and op.type in ("f32", "f64"):
        arithmetic.floating(t, op)
    elif op.opcode in ("mul", "mad"):
        arithmetic.multiply_integers(t, op)
    elif op.modifiers:
        arithmetic.integer(t, op)
    else:
        raise NotImplementedError(op)
