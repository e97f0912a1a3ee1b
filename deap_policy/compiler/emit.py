"""Writes scheduled nodes as LLVM instructions on vectors, with one lane in each element.

The instructions are the same for every lane and none looks across lanes, but to ask whether a loop
must go round again. So an episode never depends on its lane or its neighbours.
"""

import struct
from collections.abc import Mapping, Sequence

import numpy as np

from deap_policy.compiler.graph import Node, Variable
from deap_policy.compiler.program import ENDED, LANES, LIVE, OUTCOME, RUNNING, TRAPPED

# A loop that goes round more often is trapped.
_MOST_ROUNDS = 100_000
_NO_TRAP = 1e9

# In a template, N stands for a vector of numbers, F of flags, I of integers and P of pointers.
_TEMPLATES = {
    **{op: f"f{op} $N {{0}}, {{1}}" for op in ("add", "sub", "mul", "div")},
    **{op: f"fcmp o{op} $N {{0}}, {{1}}" for op in ("lt", "le", "eq")},
    **{op: f"{op} $F {{0}}, {{1}}" for op in ("and", "or")},
    "not": "xor $F {0}, splat (i1 true)",
    "neg": "fneg $N {0}",
}
_INTRINSICS = ("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fma")
_C_TYPES = {"d": "double", "f": "float", "l": "i64", "i": "i32", "p": "ptr", "v": "void"}


def emit(
    nodes: Sequence[Node],
    rows: Mapping[Variable, int],
    stores: Mapping[int, Node],
    lanes: int,
    width: int,
    usual: Mapping[int, float],
) -> str:
    """Return a module with the function `step` that `Program.address` describes.

    Args:
        nodes: From `optimise.schedule`. The k-th "slot" reads the k-th row of the workspace. A
            lane that is trapped gets as its reward the place of the trap among the nodes.
        rows: The row of each "input".
        stores: What to write to rows at the end. `OUTCOME` gets whether the episode has ended.
        lanes: How many lanes to step.
        width: How many of them at once.
        usual: What some rows hold in all steps but an episode's first. LLVM makes a second, simpler
            copy of the step for lanes that all hold this.
    """
    writer = _Writer(rows, width, usual)
    for place, node in enumerate(nodes):
        writer.names[node] = writer.write(node, place, nodes)
    text = writer.finish(stores, lanes)
    for name, element in (("$N", "double"), ("$F", "i1"), ("$I", "i64"), ("$P", "ptr")):
        text = text.replace(name, f"<{width} x {element}>")
    return text


def _literal(number: float) -> str:
    return f"double 0x{struct.pack('>d', number).hex()}"


def _splat(number: float) -> str:
    return f"splat ({_literal(number)})"


def _element(dtype: np.dtype) -> str:
    return {"f4": "float", "f8": "double"}.get(dtype.str[1:], f"i{8 * dtype.itemsize}")


class _Writer:
    def __init__(
        self, rows: Mapping[Variable, int], width: int, usual: Mapping[int, float]
    ) -> None:
        self.rows, self.width, self.usual = rows, width, usual
        self.names: dict[Node, str] = {}
        self.lines: list[str] = []
        self.allocations: list[str] = []
        self.definitions: dict[str, str] = {}
        self.slots = 0
        self.live = self.let(f"fcmp one $N {self.read(LIVE)}, zeroinitializer")
        # The first trap that each lane has met. Idle lanes count as trapped, so they call nothing.
        self.traps = self.select(self.live, _splat(_NO_TRAP), _splat(0))
        self.sprung: set[str] = set()

    def let(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def at(self, row: int, table: str = "%table") -> str:
        return self.let(f"getelementptr double, ptr {table}, i64 {row * LANES}")

    def read(self, row: int, table: str = "%table") -> str:
        return self.let(f"load $N, ptr {self.at(row, table)}, align 8")

    def select(self, flag: str, a: str, b: str, kind: str = "$N") -> str:
        return self.let(f"select $F {flag}, {kind} {a}, {kind} {b}")

    def untrapped(self, flag: str) -> str:
        is_free = self.let(f"fcmp oeq $N {self.traps}, {_splat(_NO_TRAP)}")
        return self.let(f"and $F {flag}, {is_free}")

    def trap(self, flag: str, place: int) -> None:
        if flag not in self.sprung:
            self.sprung.add(flag)
            is_later = self.let(f"fcmp olt $N {self.traps}, {_splat(place + 1)}")
            first = self.select(is_later, self.traps, _splat(place + 1))
            self.traps = self.select(flag, first, self.traps)

    def any(self, flag: str) -> str:
        bits = self.let(f"bitcast $F {flag} to i{self.width}")
        return self.let(f"icmp ne i{self.width} {bits}, 0")

    def intrinsic(self, name: str, result: str, *args: tuple[str, str]) -> str:
        kinds = ", ".join(kind for kind, _ in args)
        self.definitions[name] = f"declare {result} @llvm.{name}({kinds})"
        return self.let(f"call {result} @llvm.{name}({', '.join(map(' '.join, args))})")

    def write(self, node: Node, place: int, nodes: Sequence[Node]) -> str:
        """Write the instructions of a node, and return the name of its value."""
        args = [self.names[arg] for arg in node.args]
        match node.op:
            case op if op in _TEMPLATES:
                return self.let(_TEMPLATES[op].format(*args))
            case op if op in _INTRINSICS:
                return self.intrinsic(f"{op}.v{self.width}f64", "$N", *[("$N", a) for a in args])
            case "constant":
                return f"splat (i1 {int(node.detail)})" if node.is_flag else _splat(node.detail)
            case "input":
                value = self.read(row := self.rows[node.detail])
                if row in self.usual:
                    return self.let(
                        f"select i1 %is_usual, $N {_splat(self.usual[row])}, $N {value}"
                    )
                return value
            case "slot":
                self.slots += 1
                return self.read(self.slots - 1, "%workspace")
            case "select":
                return self.select(args[0], args[1], args[2], "$F" if node.is_flag else "$N")
            case "single":
                narrow = self.let(f"fptrunc $N {args[0]} to <{self.width} x float>")
                return self.let(f"fpext <{self.width} x float> {narrow} to $N")
            case "bits":
                a, b = (self.let(f"freeze $I {self.let(f'fptosi $N {x} to $I')}") for x in args)
                return self.let(f"sitofp $I {self.let(f'{node.detail} $I {a}, {b}')} to $N")
            case "within":
                return args[0]
            case "trap" | "checked":
                self.trap(args[-1], place)
                return args[0]
            case "bundle":
                return self.bundle(node, args)
            case "pick":
                return self.pick(node.args[0], args[0], args[1])
            case "load":
                return self.load(args[0], args[1], *node.detail)
            case "libm":
                signature = "d" * (1 + len(args))
                return self.each_lane(signature, f"@{node.detail}", "splat (i1 true)", args)
            case "call":
                return self.each_lane(
                    node.detail.signature, None, self.untrapped(args[0]), args[1:]
                )
            case "loop":
                return self.loop(node, place, nodes)
            case "carried":
                return f"%carried{place}"
            case "repeat":
                return self.repeat(node, place, nodes)
        raise AssertionError(node.op)

    def bundle(self, node: Node, args: list[str]) -> str:
        """Put values side by side in memory, unless they are there already."""
        name = f"bundle{len(self.lines)}.{len(self.definitions)}"
        if all(arg.is_constant for arg in node.args):
            numbers = ", ".join(_literal(arg.detail) for arg in node.args)
            self.definitions[name] = (
                f"@{name} = private constant [{len(args)} x double] [{numbers}]"
            )
            return f"@{name}"
        if (row := self.first_row(node)) is not None:
            return self.at(row)
        self.allocations.append(f"%{name} = alloca $N, i64 {len(args)}")
        for index, arg in enumerate(args):
            cell = self.let(f"getelementptr $N, ptr %{name}, i64 {index}")
            self.lines.append(f"store $N {arg}, ptr {cell}")
        return f"%{name}"

    def first_row(self, bundle: Node) -> int | None:
        rows = [self.rows[arg.detail] if arg.op == "input" else -1 for arg in bundle.args]
        return (
            rows[0] if rows == list(range(rows[0], rows[0] + len(rows))) and rows[0] > 0 else None
        )

    def pick(self, bundle: Node, start: str, position: str) -> str:
        index = self.index(position, len(bundle.args))
        if not start.startswith("@"):
            stride = self.width if start.startswith("%bundle") else LANES
            lanes = ", ".join(f"i64 {lane}" for lane in range(self.width))
            index = self.let(f"mul $I {index}, splat (i64 {stride})")
            index = self.let(f"add $I {index}, <{lanes}>")
        cells = self.let(f"getelementptr double, ptr {start}, $I {index}")
        return self.gather("double", cells, "splat (i1 true)")

    def index(self, position: str, size: int) -> str:
        """Return a position as an integer that is in range whatever the lane holds, even NaN."""
        for comparison, limit in (("ogt", _splat(0)), ("olt", _splat(size - 1))):
            is_inside = self.let(f"fcmp {comparison} $N {position}, {limit}")
            position = self.select(is_inside, position, limit)
        narrow = self.let(f"fptosi $N {position} to <{self.width} x i32>")
        return self.let(f"sext <{self.width} x i32> {narrow} to $I")

    def gather(self, element: str, cells: str, mask: str) -> str:
        kind, short = f"<{self.width} x {element}>", {"double": "f64", "float": "f32"}
        name = f"masked.gather.v{self.width}{short.get(element, element)}.v{self.width}p0"
        args = ("$P", cells), ("i32", "1"), ("$F", mask), (kind, "zeroinitializer")
        return self.intrinsic(name, kind, *args)

    def load(self, address: str, position: str, dtype: np.dtype, size: int) -> str:
        element = _element(dtype)
        exists = self.let(f"fcmp ogt $N {address}, zeroinitializer")
        # Adding 2**52 leaves a whole number in the low bits, which is quicker than converting.
        bits = self.let(f"bitcast $N {self.let(f'fadd $N {address}, {_splat(2**52)}')} to $I")
        starts = self.let(
            f"inttoptr $I {self.let(f'and $I {bits}, splat (i64 {2**52 - 1})')} to $P"
        )
        cells = self.let(f"getelementptr {element}, $P {starts}, $I {self.index(position, size)}")
        values = self.gather(element, cells, self.let(f"and $F {exists}, {self.live}"))
        if element == "double":
            return values
        conversion = {"f": "fpext", "i": "sitofp"}.get(dtype.kind, "uitofp")
        return self.let(f"{conversion} <{self.width} x {element}> {values} to $N")

    def each_lane(self, signature: str, function: str | None, mask: str, args: list[str]) -> str:
        """Call a C function for each lane in the mask. Unless it is named, `args[0]` holds it."""
        name = f"each.{signature}.{(function or '')[1:]}"
        if name not in self.definitions:
            self.definitions[name] = _lane_by_lane(name, signature, function, self.width)
        return self.let(f"call $N @{name}($F {mask}, {', '.join(f'$N {arg}' for arg in args)})")

    def loop(self, node: Node, place: int, nodes: Sequence[Node]) -> str:
        self.lines += [f"br label %enter{place}", f"enter{place}:", f"br label %loop{place}"]
        self.lines.append(f"loop{place}:")
        firsts = {f"rounds{place}": ("i64", "0"), f"traps{place}": ("$N", self.traps)}
        for other, carried in enumerate(nodes):
            if carried.op == "carried" and carried.args[0] is node:
                firsts[f"carried{other}"] = ("$N", self.names[carried.args[1]])
        for name, (kind, first) in firsts.items():
            sources = f"[{first}, %enter{place}], [%{name}.next, %again{place}]"
            self.lines.append(f"%{name} = phi {kind} {sources}")
        self.traps = f"%traps{place}"
        return str(place)

    def repeat(self, node: Node, place: int, nodes: Sequence[Node]) -> str:
        loop, goes_on = (self.names[arg] for arg in node.args)
        for other, carried in enumerate(nodes):
            if carried.op == "carried" and carried.args[0] is node.args[0]:
                self.lines.append(
                    f"%carried{other}.next = freeze $N {self.names[carried.detail[0]]}"
                )
        self.lines.append(f"%rounds{loop}.next = add i64 %rounds{loop}, 1")
        is_endless = self.let(f"icmp ugt i64 %rounds{loop}, {_MOST_ROUNDS}")
        stuck = self.let(f"select i1 {is_endless}, $F {goes_on}, $F zeroinitializer")
        self.trap(stuck, place)
        self.lines.append(f"%traps{loop}.next = freeze $N {self.traps}")
        self.lines += [
            f"br i1 {self.any(self.untrapped(goes_on))}, label %again{loop}, label %after{loop}",
            f"again{loop}:",
            f"br label %loop{loop}",
            f"after{loop}:",
        ]
        return ""

    def finish(self, stores: Mapping[int, Node], lanes: int) -> str:
        is_trapped = self.let(f"xor $F {self.untrapped(self.live)}, {self.live}")
        has_ended = self.let(f"and $F {self.names[stores[OUTCOME]]}, {self.live}")
        outcome = self.select(has_ended, _splat(ENDED), _splat(RUNNING))
        outcome = self.select(is_trapped, _splat(TRAPPED), outcome)
        kept = set(self.rows.values())
        for row, node in stores.items():
            value = outcome if row == OUTCOME else self.names[node]
            if row < OUTCOME:
                value = self.select(is_trapped, self.traps, value)
            elif row in kept:
                value = self.select(self.live, value, self.read(row))
            self.lines.append(f"store $N {value}, ptr {self.at(row)}, align 8")
        is_over = self.any(self.let(f"or $F {is_trapped}, {has_ended}"))
        body, self.lines = "\n".join([*self.allocations, *self.lines]), []
        is_odd = "zeroinitializer"
        for row, number in self.usual.items():
            differs = self.let(f"fcmp une $N {self.read(row, '%columns')}, {_splat(number)}")
            is_odd = self.let(f"or $F {is_odd}, {differs}")
        is_odd = self.any(self.let(f"and $F {is_odd}, %mask")) if self.usual else "true"
        parts = {"body": body, "is_over": is_over, "check": "\n".join(self.lines), "is_odd": is_odd}
        module = _MODULE.format(**parts, lanes=lanes, width=self.width, outcomes=OUTCOME * LANES)
        return "\n".join([*self.definitions.values(), module])


_MODULE = """
define internal i1 @block(ptr noalias %table, ptr noalias %workspace, i1 %is_usual) #1 {{
{body}
ret i1 {is_over}
}}

define i64 @step(ptr %table, ptr %workspace) #0 {{
entry:
  br label %next
next:
  %lane = phi i64 [0, %entry], [%lane.next, %join]
  %over = phi i1 [false, %entry], [%over.next, %join]
  %columns = getelementptr double, ptr %table, i64 %lane
  %slots = getelementptr double, ptr %workspace, i64 %lane
  %live = load $N, ptr %columns, align 8
  %mask = fcmp one $N %live, zeroinitializer
  %bits = bitcast $F %mask to i{width}
  %busy = icmp ne i{width} %bits, 0
  br i1 %busy, label %work, label %idle
work:
{check}
  br i1 {is_odd}, label %odd, label %usual
odd:
  %result = call i1 @block(ptr %columns, ptr %slots, i1 false)
  br label %join
usual:
  %result.usual = call i1 @block(ptr %columns, ptr %slots, i1 true)
  br label %join
idle:
  %outcomes = getelementptr double, ptr %columns, i64 {outcomes}
  store $N zeroinitializer, ptr %outcomes, align 8
  br label %join
join:
  %ended = phi i1 [%result, %odd], [%result.usual, %usual], [false, %idle]
  %over.next = or i1 %over, %ended
  %lane.next = add i64 %lane, {width}
  %more = icmp ult i64 %lane.next, {lanes}
  br i1 %more, label %next, label %done
done:
  %answer = zext i1 %over.next to i64
  ret i64 %answer
}}

attributes #0 = {{ nounwind "probe-stack"="inline-asm" }}
attributes #1 = {{ nounwind "probe-stack"="inline-asm" alwaysinline }}
"""


def _lane_by_lane(name: str, signature: str, function: str | None, width: int) -> str:
    """Return a function on vectors that calls a C function once for each lane in its mask."""
    result, *kinds = (_C_TYPES[letter] for letter in signature)
    declaration = f"declare {result} {function}({', '.join(kinds)})" if function else ""
    kinds = kinds if function else ["ptr", *kinds]
    spills, reads, args = [], [], []
    for i, kind in enumerate(kinds):
        spills += [f"%all{i} = alloca $N", f"store $N %in{i}, ptr %all{i}"]
        reads += [f"%at{i} = getelementptr double, ptr %all{i}, i64 %lane"]
        reads += [f"%one{i} = load double, ptr %at{i}"]
        if kind == "ptr":
            reads += [f"%whole{i} = fptosi double %one{i} to i64"]
            reads += [f"%arg{i} = inttoptr i64 %whole{i} to ptr"]
        else:
            conversion = {"double": "bitcast", "float": "fptrunc"}.get(kind, "fptosi")
            reads += [f"%arg{i} = {conversion} double %one{i} to {kind}"]
        args.append(f"{kind} %arg{i}")
    call = f"call {result} {function or args.pop(0).split()[1]}({', '.join(args)})"
    if result != "void":
        conversion = {"double": "bitcast", "float": "fpext"}.get(result, "sitofp")
        call = f"""%result = {call}
            %number = {conversion} {result} %result to double
            %cell = getelementptr double, ptr %out, i64 %lane
            store double %number, ptr %cell"""
    inputs = ", ".join(f"$N %in{i}" for i in range(len(kinds)))
    return f"""{declaration}
        define internal $N @{name}($F %mask, {inputs}) noinline nounwind {{
        entry:
            %out = alloca $N
            store $N zeroinitializer, ptr %out
            {chr(10).join(spills)}
            %bits = bitcast $F %mask to i{width}
            %all = zext i{width} %bits to i64
            br label %next
        next:
            %left = phi i64 [%all, %entry], [%rest, %work]
            %more = icmp ne i64 %left, 0
            br i1 %more, label %work, label %done
        work:
            %lane = call i64 @llvm.cttz.i64(i64 %left, i1 true)
            {chr(10).join(reads)}
            {call}
            %fewer = sub i64 %left, 1
            %rest = and i64 %left, %fewer
            br label %next
        done:
            %results = load $N, ptr %out
            ret $N %results
        }}"""
