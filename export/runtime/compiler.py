"""From the kernel's numba source to an object file for one target.

numba freezes the target's vector width into what it compiles, so each target needs a process of its own:
`python -m edgehash_export.runtime.compiler TARGET_AS_JSON OBJECT`, which `build.compile_object` runs.
"""

import dis
import gc
import json
import re
import sys
from pathlib import Path

import numba
from llvmlite import binding as llvm
from numba.core import codegen, event

from device_sim import abi
from device_sim.kernel import machine
from device_sim.kernel.handle import INDEX
from edgehash_export.runtime.targets import Target

# numba takes these from the C library. Every target has the instruction.
SQUARE_ROOTS = """
    define float @sqrtf(float %x) alwaysinline {
        %root = call float @llvm.sqrt.f32(float %x)
        ret float %root
    }
    define double @sqrt(double %x) alwaysinline {
        %root = call double @llvm.sqrt.f64(double %x)
        ret double %root
    }
"""
NUMBA_FUNCTION = re.compile(r'^define [^@]*@"?(_ZN\w+).*?^}', re.MULTILINE | re.DOTALL)
# Its result is a status: 0 for a value, -2 for None, and anything else for an exception.
EXCEPTION_EXIT = re.compile(r"^  ret i32 (?!0\b|-2\b).*$", re.MULTILINE)


def _may_raise(where: str, remedy: str) -> RuntimeError:
    return RuntimeError(f"the kernel may raise, which a device cannot handle, in: {where}. {remedy}")


class _RefuseRaise(event.Listener):
    """numba itself fails on a bare `assert` or `raise` in a kernel, and does not say where."""

    def on_start(self, compiling: event.Event) -> None:
        source = compiling.data["dispatcher"].py_func
        operations = {instruction.opname for instruction in dis.get_instructions(source)}
        if "RAISE_VARARGS" in operations and not str(source.__module__).startswith("numba."):
            raise _may_raise(source.__name__, "Return a status in place of its raise or assert.")

    def on_end(self, compiling: event.Event) -> None:
        pass


def _require_match(count: int, rewrite: str) -> None:
    if not count:
        raise RuntimeError(f"the rewrite {rewrite!r} matches nothing in the IR of numba {numba.__version__}")


def _rewrite(ir: str, name: str, pattern: str, replacement: str) -> str:
    ir, count = re.subn(pattern, replacement, ir, flags=re.MULTILINE)
    _require_match(count, name)
    return ir


def _c_function(name: str, symbol: str, target: Target) -> str:
    """IR that takes C's argument types, widens them to the kernel's int64, and calls it in numba's way."""
    size = f"i{target.pointer_bits}"
    kinds = abi.FUNCTIONS[name]
    types = [{"h": "ptr", "p": "ptr", "z": size, "i": "i32"}[kind] for kind in kinds]
    widen = {"ptr": "ptrtoint", "i64": "bitcast", "i32": "zext"}
    widened = "\n".join(
        f"%w{i} = {'sext' if kind == 'i' else widen[type_]} {type_} %a{i} to i64"
        for i, (kind, type_) in enumerate(zip(kinds, types, strict=True))
    )
    guard = f"""
        %mark = getelementptr i8, ptr %a0, i32 {dict(INDEX.fields or {})["damaged"][1]}
        %damage = load i64, ptr %mark, align 4
        %sound = icmp eq i64 %damage, 0
        br i1 %sound, label %run, label %refuse
        refuse: ret {size} {abi.Status.DAMAGED}
        run:"""
    parameters = ", ".join(f"{type_} %a{i}" for i, type_ in enumerate(types))
    arguments = ", ".join(f"i64 %w{i}" for i in range(len(kinds)))
    return f"""
        declare i32 @"{symbol}"(ptr, ptr, {", ".join(["i64"] * len(kinds))})
        define {size} @{abi.PREFIX}{name}({parameters}) nounwind {{
            %result = alloca i64
            %exception = alloca ptr
            {guard if kinds[0] == "h" else ""}
            {widened}
            call i32 @"{symbol}"(ptr %result, ptr %exception, {arguments})
            %wide = load i64, ptr %result
            %capped = call i64 @llvm.smin.i64(i64 %wide, i64 {2 ** (target.pointer_bits - 1) - 1})
            %returned = {"trunc" if size == "i32" else "bitcast"} i64 %capped to {size}
            ret {size} %returned
        }}"""


def _keep_libraries_apart() -> None:
    """numba would link each function's callees into it, and make machine code of that for the host."""
    codegen.JITCodeLibrary.finalize = lambda library: setattr(library, "_finalized", True)
    codegen.JITCodeLibrary.get_pointer_to_function = lambda library, name: 0
    codegen.JITCPUCodegen.set_env = lambda generator, name, environment: None


def _kernel_ir(target: Target) -> str:
    machine.FAMILY, machine.WIDTH = target.family, target.vector_bytes
    _keep_libraries_apart()
    from device_sim.kernel import entry

    libraries, wrappers = [], [SQUARE_ROOTS]
    for name, kinds in abi.FUNCTIONS.items():
        function, arguments = getattr(entry, name), (numba.int64,) * len(kinds)
        with event.install_listener("numba:compile", _RefuseRaise()):
            function.compile(numba.int64(*arguments))
        compiled = function.overloads[arguments]
        libraries.append(compiled.library)
        wrappers.append(_c_function(name, compiled.fndesc.mangled_name, target))
    module = llvm.parse_assembly("\n".join(wrappers))
    for library in libraries:  # which grows by their callees
        module.link_in(llvm.parse_assembly(library.get_llvm_str()))
        libraries += [
            callee for callee in dict.fromkeys(library._linking_libraries) if callee not in libraries
        ]
    return str(module)


def _portable(ir: str) -> str:
    ir = _rewrite(ir, "drop the host's target", r"^target .*$", "")
    # Android aligns an app's assets to four bytes only.
    ir = _rewrite(ir, "align loads to four bytes", r"(= load .*), align 8", r"\1, align 4")
    ir = _rewrite(ir, "align stores to four bytes", r"^(\s*store .*), align 8", r"\1, align 4")
    # The runtime links against nothing, so LLVM must not turn its loops into calls of memset or memcpy.
    return _rewrite(ir, "forbid library calls", r"^(define .*\))", r'\1 nounwind "no-builtins"')


def _mark_exceptions(ir: str) -> tuple[str, dict[str, str]]:
    """End each exception exit in a call of a marker, and give each marker's place in the source.

    numba guards against much that cannot happen, such as a constant step being 0. The optimiser removes the
    exits that it proves dead, and their callers' checks, so a marker that is left shows one that it cannot.
    """
    places: dict[str, str] = {}

    def mark_function(function: re.Match[str]) -> str:
        def mark_exit(status: re.Match[str]) -> str:
            marker = f"edgehash.raises.{len(places)}"
            places[marker] = _plain_name(function[1])
            return f"  call void @{marker}()\n  unreachable"

        return EXCEPTION_EXIT.sub(mark_exit, function[0])

    ir = NUMBA_FUNCTION.sub(mark_function, ir)
    _require_match(len(places), "mark the exception exits")
    return ir + "".join(f"declare void @{marker}() cold noreturn nounwind\n" for marker in places), places


def _refuse_exceptions(module: llvm.ModuleRef, places: dict[str, str]) -> None:
    if left := sorted({places[symbol.name] for symbol in module.functions if symbol.name in places}):
        raise _may_raise(
            ", ".join(left),
            "Look there for a range with a variable step, "
            "or a tuple that is looped over or indexed by a variable.",
        )


def _plain_name(mangled: str) -> str:
    """The Python name inside numba's symbol, which spells out every argument's type."""
    name, rest = mangled, mangled.removeprefix("_ZN")
    while length := re.match(r"\d+", rest):
        name, rest = rest[length.end() :][: int(length[0])], rest[length.end() + int(length[0]) :]
    return name


def compile_kernel(target: Target) -> tuple[bytes, str]:
    """The object file, and its assembly to read."""
    ir, places = _mark_exceptions(_portable(_kernel_ir(target)))
    module = llvm.parse_assembly(ir)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    processor = llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu,
        features=target.features,
        opt=2,
        reloc="static" if target.family == "wasm" else "pic",
        codemodel="small",
    )
    module.triple, module.data_layout = target.triple, str(processor.target_data)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and not symbol.name.startswith(abi.PREFIX):
            symbol.linkage, symbol.name = "internal", _plain_name(symbol.name)
    # Every vector loop is written as one; LLVM's own vectorisers would only add size.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    llvm.set_option("edgehash", "-unroll-runtime=false")  # as would unrolling loops of unknown length
    llvm.set_option("edgehash", "-inline-threshold=0")  # and inlining more than the kernel asks for
    passes = llvm.create_pass_builder(processor, tuning)
    # Optimised apart from its caller, a screen's helper ends up in an order that spills ARM64's registers.
    inliner = llvm.create_new_module_pass_manager()
    inliner.add_always_inliner_pass()
    inliner.run(module, llvm.create_pass_builder(processor, tuning))
    passes.getModulePassManager().run(module, passes)
    _refuse_exceptions(module, places)
    return processor.emit_object(module.clone()), processor.emit_assembly(module)


if __name__ == "__main__":
    gc.set_threshold(200_000)  # numba keeps most of what it makes, so frequent collections only take time
    code, assembly = compile_kernel(Target(**json.loads(sys.argv[1])))
    Path(sys.argv[2]).write_bytes(code)
    Path(sys.argv[2]).with_suffix(".s").write_text(assembly, "utf-8")
