"""From the kernel's numba source to an object file for one target.

numba freezes the target's vector width into what it compiles, so each target needs a process of its own:
`python -m edgehash_export.runtime.compiler TARGET_AS_JSON OBJECT`, which `build.compile_object` runs.
"""

import gc
import json
import re
import sys
from pathlib import Path

import numba
from llvmlite import binding as llvm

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


def _kernel_ir(target: Target) -> str:
    machine.FAMILY, machine.WIDTH = target.family, target.vector_bytes
    from device_sim.kernel import entry

    module, wrappers = llvm.parse_assembly(""), [SQUARE_ROOTS]
    for name, kinds in abi.FUNCTIONS.items():
        function, arguments = getattr(entry, name), (numba.int64,) * len(kinds)
        function.compile(numba.int64(*arguments))
        compiled = function.overloads[arguments]
        module.link_in(
            llvm.parse_assembly(compiled.library.get_llvm_str().replace("define i32", "define weak_odr i32"))
        )
        wrappers.append(_c_function(name, compiled.fndesc.mangled_name, target))
    module.link_in(llvm.parse_assembly("\n".join(wrappers)))
    return str(module)


def _portable(ir: str) -> str:
    ir = ir.replace(machine.DISGUISE, "")
    ir = re.sub(r"^(target |@llvm\.(compiler\.)?used).*$", "", ir, flags=re.MULTILINE)
    # numba guards against what the kernel never does, such as a step of 0, and every caller would check.
    ir = re.sub(r"^  ret i32 1$", "  ret i32 0", ir, flags=re.MULTILINE)
    # Android aligns an app's assets to four bytes only.
    ir = re.sub(r"(= load .*|^\s*store .*), align 8", r"\1, align 4", ir, flags=re.MULTILINE)
    # The runtime links against nothing, so LLVM must not turn its loops into calls of memset or memcpy.
    ir = re.sub(
        r"^(define .*\))",
        r'\1 nounwind "no-builtins"',
        ir.replace(" local_unnamed_addr", ""),
        flags=re.MULTILINE,
    )
    return ir


def _plain_name(mangled: str) -> str:
    """The Python name inside numba's symbol, which spells out every argument's type."""
    name, rest = mangled, mangled.removeprefix("_ZN")
    while length := re.match(r"\d+", rest):
        name, rest = rest[length.end() :][: int(length[0])], rest[length.end() + int(length[0]) :]
    return name


def compile_kernel(target: Target) -> tuple[bytes, str]:
    """The object file, and its assembly to read."""
    module = llvm.parse_assembly(_portable(_kernel_ir(target)))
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
    passes = llvm.create_pass_builder(processor, tuning)
    passes.getModulePassManager().run(module, passes)
    return processor.emit_object(module.clone()), processor.emit_assembly(module)


if __name__ == "__main__":
    gc.set_threshold(200_000)  # numba keeps most of what it makes, so frequent collections only take time
    code, assembly = compile_kernel(Target(**json.loads(sys.argv[1])))
    Path(sys.argv[2]).write_bytes(code)
    Path(sys.argv[2]).with_suffix(".s").write_text(assembly, "utf-8")
