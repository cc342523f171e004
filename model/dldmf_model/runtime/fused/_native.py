"""Writing native code as Python expressions, with llvmlite."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import binding, ir

INT, INT32, FLOAT, DOUBLE = ir.IntType(64), ir.IntType(32), ir.FloatType(), ir.DoubleType()

Type: TypeAlias = Any
Operand: TypeAlias = "Term | float"


def _element(kind: Type) -> Type:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def _operator(
    on_integers: str, on_floats: str = "", *, swap: bool = False
) -> Callable[..., "Term"]:
    def apply(self: "Term", other: Operand) -> "Term":
        operands = (self.value, self.like(other).value)[:: -1 if swap else 1]
        if isinstance(_element(self.type), ir.IntType):
            return self.code.emit(on_integers, *operands)
        return self.code.emit(on_floats, *operands, flags=["contract"])

    return apply


@dataclass(frozen=True)
class Term:
    """A number or a vector in the code being written. An address is an integer."""

    code: "Code"
    value: Any

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", swap=True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", swap=True)
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    __and__, __xor__ = _operator("and_"), _operator("xor")

    @property
    def type(self) -> Type:
        return self.value.type

    def like(self, other: Operand) -> "Term":
        return other if isinstance(other, Term) else self.code.constant(self.type, other)

    def __lt__(self, other: Operand) -> "Term":
        is_integer = isinstance(_element(self.type), ir.IntType)
        compare = "icmp_signed" if is_integer else "fcmp_ordered"
        return self.code.emit(compare, "<", self.value, self.like(other).value)

    def __gt__(self, other: Operand) -> "Term":
        return self.like(other) < self

    def where(self, condition: "Term", otherwise: Operand) -> "Term":
        return self.code.emit("select", condition.value, self.value, self.like(otherwise).value)

    def clip(self, low: "Operand | None", high: Operand) -> "Term":
        """NaN stays NaN."""
        below = self.like(high).where(self > high, self)
        return below if low is None else self.like(low).where(below < low, below)

    def convert(self, how: str, element: Type) -> "Term":
        """By an LLVM cast, such as `bitcast` or `fptrunc`."""
        is_vector = isinstance(self.type, ir.VectorType)
        kind = ir.VectorType(element, self.type.count) if is_vector else element
        return self.code.emit(how, self.value, kind)

    def spread(self, lanes: int) -> "Term":
        blank = ir.VectorType(self.type, lanes)(ir.Undefined)
        first = self.code.builder.insert_element(blank, self.value, INT32(0))
        return self.code.emit("shuffle_vector", first, blank, ir.VectorType(INT32, lanes)(None))

    def intrinsic(self, name: str) -> "Term":
        return self.code.call(f"llvm.{name}.{self._suffix}", self.type, self)

    @property
    def _suffix(self) -> str:
        return f"v{self.type.count}{self.type.element.intrinsic_name}"

    @property
    def _pointer(self) -> "Term":
        return self.convert("inttoptr", ir.PointerType())

    def load(self, kind: Type, mask: "Term | None" = None) -> "Term":
        """What is at this address. Lanes outside the mask are not read, and are zero."""
        if mask is None:
            return self.code.emit("load", self._pointer.value, typ=kind, align=4)
        zero, alignment = self.code.constant(kind, 0), self.code.constant(INT32, 4)
        name = f"llvm.masked.load.{zero._suffix}.p0"
        return self.code.call(name, kind, self._pointer, alignment, mask, zero)

    def prefetch(self) -> None:
        """Ask for the cache line at this address, which is to be written. It may be invalid."""
        for_writing, near, as_data = (self.code.constant(INT32, n) for n in (1, 3, 1))
        self.code.call("llvm.prefetch.p0", ir.VoidType(), self._pointer, for_writing, near, as_data)

    def store(self, term: "Term", mask: "Term | None" = None) -> None:
        if mask is None:
            self.code.builder.store(term.value, self._pointer.value, align=4)
        else:
            name, alignment = f"llvm.masked.store.{term._suffix}.p0", self.code.constant(INT32, 4)
            self.code.call(name, ir.VoidType(), term, self._pointer, alignment, mask)


class Variable:
    def __init__(self, start: Term) -> None:
        self._code = start.code
        with self._code.builder.goto_entry_block():
            self._place = self._code.builder.alloca(start.type)
        self.set(start)

    def get(self) -> Term:
        return self._code.emit("load", self._place)

    def set(self, term: Term) -> None:
        self._code.builder.store(term.value, self._place)


class Code:
    """The body of a function of integers."""

    def __init__(self, module: ir.Module, name: str, arguments: int) -> None:
        self.function = ir.Function(module, ir.FunctionType(ir.VoidType(), [INT] * arguments), name)
        self.arguments = [Term(self, argument) for argument in self.function.args]
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.continue_in(self.function.append_basic_block())

    def emit(self, instruction: str, *operands: object, **options: object) -> Term:
        return Term(self, getattr(self.builder, instruction)(*operands, **options))

    def constant(self, kind: Type, value: object) -> Term:
        return Term(self, kind(value))

    def call(self, name: str, result: Type, *arguments: Term) -> Term:
        module, kind = self.function.module, ir.FunctionType(result, [a.type for a in arguments])
        function = module.globals.get(name) or ir.Function(module, kind, name)
        return self.emit("call", function, [argument.value for argument in arguments])

    def continue_in(self, block: ir.Block) -> None:
        self.builder.branch(block)
        self.builder.position_at_end(block)

    @contextmanager
    def loop(self, stop: Operand, step: Operand = 1) -> Iterator[Term]:
        """As `range(0, stop, step)`."""
        counter = Variable(self.constant(INT, 0))
        self.continue_in(head := self.function.append_basic_block())
        with self.builder.if_then(((index := counter.get()) < stop).value):
            yield index
            counter.set(index + step)
            self.builder.branch(head)

    @contextmanager
    def when(self, condition: Term) -> Iterator[None]:
        with self.builder.if_then(condition.value):
            yield


def host_features() -> dict[str, bool]:
    return dict(binding.get_host_cpu_features())


def build(module: ir.Module) -> Any:
    """An engine that holds the module's native code for as long as it lives."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_default_triple().create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), opt=1, jit=True
    )
    parsed = binding.parse_assembly(str(module))
    # The code is written as it should run: it only needs its variables put in registers.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(parsed, binding.create_pass_builder(target, binding.PipelineTuningOptions()))
    engine = binding.create_mcjit_compiler(parsed, target)
    engine.finalize_object()
    return engine
