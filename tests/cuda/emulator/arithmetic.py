"""PTX instructions that turn registers into registers, after NVIDIA's PTX ISA manual.

Each takes the translator and an instruction. Approximate instructions lose about as many bits as the manual
allows, so that code which needs more than a GPU gives fails here too.
"""

from tests.cuda.emulator.state import Fault
from tests.cuda.emulator.translator import bits_of, llvm_type

ROUNDINGS = {"rni": "roundeven", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
UNSIGNED_ORDERS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
ABSOLUTE_ERROR_BITS = {"lg2": 22, "sin": 20, "cos": 20, "tanh": 11}


def sources(t, op):
    return [t.read(operand, op.type) for operand in op.operands[1:]]


def signedness(ptx_type):
    return "s" if ptx_type[0] == "s" else "u"


def extend(t, value, ptx_type, kind):
    return t.value(f"{'sext' if ptx_type[0] == 's' else 'zext'} {llvm_type(ptx_type)} {value} to {kind}")


def write_float(t, op, ptx_type, value):
    kind = llvm_type(ptx_type)
    if "sat" in op.modifiers:
        value = t.call("minnum", kind, t.call("maxnum", kind, value, "0.0"), "1.0")
    if ptx_type == "f32" and {"approx", "full", "ftz"} & set(op.modifiers):
        bits = t.value(f"bitcast float {value} to i32")
        if {"approx", "full"} & set(op.modifiers):
            bits = t.value(f"and i32 {bits}, -2")
        if "ftz" in op.modifiers:
            denormal = t.value(f"icmp eq i32 {t.value(f'and i32 {bits}, {0x7F800000}')}, 0")
            bits = t.value(f"select i1 {denormal}, i32 {t.value(f'and i32 {bits}, {-(2**31)}')}, i32 {bits}")
        value = t.value(f"bitcast i32 {bits} to float")
    t.write(op.operands[0], ptx_type, value)


def floating(t, op):
    kind, values = llvm_type(op.type), sources(t, op)
    if {"rz", "rm", "rp", "NaN"} & set(op.modifiers):
        raise NotImplementedError(op)
    match op.opcode:
        case "add" | "sub" | "mul" | "div":
            result = t.value(f"f{op.opcode} {kind} {values[0]}, {values[1]}")
        case "neg":
            result = t.value(f"fneg {kind} {values[0]}")
        case "rcp":
            result = t.value(f"fdiv {kind} 1.0, {values[0]}")
        case "rsqrt":
            result = t.value(f"fdiv {kind} 1.0, {t.call('sqrt', kind, *values)}")
        case "copysign":
            result = t.call("copysign", kind, *reversed(values))
        case "fma" | "sqrt" | "sin" | "cos" | "tanh":
            result = t.call(op.opcode, kind, *values)
        case "abs" | "min" | "max" | "ex2" | "lg2":
            names = {"abs": "fabs", "min": "minnum", "max": "maxnum", "ex2": "exp2", "lg2": "log2"}
            result = t.call(names[op.opcode], kind, *values)
        case _:
            raise NotImplementedError(op)
    if op.opcode in ABSOLUTE_ERROR_BITS:
        grid = 2 ** ABSOLUTE_ERROR_BITS[op.opcode]
        steps = t.call("roundeven", kind, t.value(f"fmul {kind} {result}, {grid}.0"))
        result = t.value(f"fdiv {kind} {steps}, {grid}.0")
    write_float(t, op, op.type, result)


def integer(t, op):
    kind, sign, values = llvm_type(op.type), signedness(op.type), sources(t, op)
    if {"cc", "sat"} & set(op.modifiers):
        raise NotImplementedError(op)
    match op.opcode:
        case "add" | "sub" | "and" | "or" | "xor":
            result = t.value(f"{op.opcode} {kind} {values[0]}, {values[1]}")
        case "div" | "rem":
            t.stop_if(t.value(f"icmp eq {kind} {values[1]}, 0"), Fault.DIVISION_BY_ZERO)
            result = t.value(f"{sign}{op.opcode} {kind} {values[0]}, {values[1]}")
        case "min" | "max":
            result = t.call(sign + op.opcode, kind, *values)
        case "not":
            result = t.value(f"xor {kind} {values[0]}, -1")
        case "neg":
            result = t.value(f"sub {kind} 0, {values[0]}")
        case "abs":
            result = t.call("smax", kind, values[0], t.value(f"sub {kind} 0, {values[0]}"))
        case "brev":
            result = t.call("bitreverse", kind, *values)
        case "popc":
            result = t.call("ctpop", kind, *values)
        case "clz" | "bfind" if sign == "u":
            result = t.call_typed(f"llvm.ctlz.{kind}", kind, (kind, values[0]), ("i1", "false"))
            if op.opcode == "bfind":
                if "shiftamt" not in op.modifiers:
                    result = t.value(f"sub {kind} {bits_of(op.type) - 1}, {result}")
                is_zero = t.value(f"icmp eq {kind} {values[0]}, 0")
                result = t.value(f"select i1 {is_zero}, {kind} -1, {kind} {result}")
        case _:
            raise NotImplementedError(op)
    t.write(op.operands[0], op.type, result)


def multiply_integers(t, op):
    """mul and mad, keeping the low half, the high half or all of the product."""
    bits = bits_of(op.type)
    a, b = (extend(t, t.read(operand, op.type), op.type, f"i{2 * bits}") for operand in op.operands[1:3])
    result, ptx_type = t.value(f"mul i{2 * bits} {a}, {b}"), f"{op.type[0]}{2 * bits}"
    if "hi" in op.modifiers:
        result = t.value(f"lshr i{2 * bits} {result}, {bits}")
    if "wide" not in op.modifiers:
        result, ptx_type = t.value(f"trunc i{2 * bits} {result} to i{bits}"), op.type
    if op.opcode == "mad":
        result = t.value(f"add {llvm_type(ptx_type)} {result}, {t.read(op.operands[3], ptx_type)}")
    t.write(op.operands[0], ptx_type, result)


def shift(t, op):
    """Shifts of the whole width or more are defined in PTX, so they are done in a type twice as wide."""
    bits = bits_of(op.type)
    wide = f"i{max(2 * bits, 64)}"
    amount = extend(t, t.call("umin", "i32", t.read(op.operands[2], "u32"), str(bits)), "u32", wide)
    direction = "shl" if op.opcode == "shl" else "ashr"
    moved = t.value(
        f"{direction} {wide} {extend(t, t.read(op.operands[1], op.type), op.type, wide)}, {amount}"
    )
    t.write(op.operands[0], op.type, t.value(f"trunc {wide} {moved} to i{bits}"))


def funnel_shift(t, op):
    if "wrap" not in op.modifiers:
        raise NotImplementedError(op)
    low, high, amount = sources(t, op)
    t.write(op.operands[0], op.type, t.call(f"fsh{op.modifiers[0]}", "i32", high, low, amount))


def bit_field(t, op):
    """bfe extracts one and bfi inserts one. Compilers give them constant places."""
    kind, bits = llvm_type(op.type), bits_of(op.type)
    start, length = (int(operand) for operand in op.operands[-2:])
    value = t.read(op.operands[1], op.type)
    if op.opcode == "bfe":
        at_top = t.value(f"shl {kind} {value}, {bits - start - length}")
        result = t.value(f"{'ashr' if op.type[0] == 's' else 'lshr'} {kind} {at_top}, {bits - length}")
    else:
        mask = (2**length - 1 << start) % 2**bits
        field = t.value(f"and {kind} {t.value(f'shl {kind} {value}, {start}')}, {mask}")
        rest = t.value(f"and {kind} {t.read(op.operands[2], op.type)}, {2**bits - 1 - mask}")
        result = t.value(f"or {kind} {field}, {rest}")
    t.write(op.operands[0], op.type, result)


def compare(t, op):
    order = op.modifiers[0]
    if len(op.operands) != 3 or "|" in op.operands[0]:
        raise NotImplementedError(op)
    if op.type[0] == "f":
        test = "fcmp " + {"num": "ord", "nan": "uno"}.get(
            order, ("u" if len(order) == 3 else "o") + order[:2]
        )
    elif order in ("eq", "ne"):
        test = f"icmp {order}"
    else:
        test = f"icmp {signedness(op.type)}{UNSIGNED_ORDERS.get(order, order)}"
    a, b = sources(t, op)
    t.write(op.operands[0], "pred", t.value(f"{test} {llvm_type(op.type)} {a}, {b}"))


def select(t, op):
    kind = llvm_type(op.type)
    a, b = (t.read(operand, op.type) for operand in op.operands[1:3])
    condition = t.read(op.operands[3], "pred")
    t.write(op.operands[0], op.type, t.value(f"select i1 {condition}, {kind} {a}, {kind} {b}"))


def convert(t, op):
    target, source = op.modifiers[-2:]
    to, kind, value = llvm_type(target), llvm_type(source), t.read(op.operands[1], source)
    if op.modifiers[0] in ROUNDINGS:
        value = t.call(ROUNDINGS[op.modifiers[0]], kind, value)
    if op.modifiers[0] in ("rz", "rm", "rp") or (target[0] != "f" and "sat" in op.modifiers):
        raise NotImplementedError(op)
    match source[0] == "f", target[0] == "f":
        case True, False:  # saturates, and takes NaN to 0
            value = t.call_typed(f"llvm.fpto{signedness(target)}i.sat.{to}.{source}", to, (kind, value))
        case False, True:
            value = t.value(f"{signedness(source)}itofp {kind} {value} to {to}")
        case True, True if to != kind:
            value = t.value(f"{'fpext' if target == 'f64' else 'fptrunc'} {kind} {value} to {to}")
        case False, False if bits_of(target) > bits_of(source):
            value = extend(t, value, source, to)
        case False, False if to != kind:
            value = t.value(f"trunc {kind} {value} to {to}")
    if target[0] == "f":
        write_float(t, op, target, value)
    else:
        t.write(op.operands[0], target, value)
