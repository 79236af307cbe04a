"""The files that an app needs to use the runtime on one target."""

from device_sim.errors import InputError
from edgehash_export.runtime.build import compile_object
from edgehash_export.runtime.link import GLUE, jni_library, tools_folder, wasm_module
from edgehash_export.runtime.targets import TARGETS

ANDROID_ABIS = {"android-arm64": "arm64-v8a", "android-armv7": "armeabi-v7a", "android-x86_64": "x86_64"}


def _glue(*names: str) -> dict[str, bytes]:
    return {name: (GLUE / name.split("/")[-1]).read_bytes() for name in names}


def check_target(name: str) -> None:
    """Refuse before compiling what would fail after it."""
    if name not in TARGETS:
        raise InputError(f"there is no target {name!r}; the targets are {', '.join(TARGETS)}")
    if name == "wasm32" or name in ANDROID_ABIS:
        tools_folder()


def runtime_files(name: str) -> dict[str, bytes]:
    """Their contents by relative path."""
    check_target(name)
    code, _ = compile_object(TARGETS[name])
    if name == "wasm32":
        return {"edgehash.wasm": wasm_module(code), **_glue("edgehash.mjs", "edgehash.d.mts")}
    files = {"edgehash.o": code, **_glue("edgehash.h")}
    if name.startswith("ios"):
        return files | _glue("module.modulemap")
    if name in ANDROID_ABIS:
        files[f"jniLibs/{ANDROID_ABIS[name]}/libedgehash.so"] = jni_library(code, TARGETS[name])
    return files | _glue("edgehash_jni.c", "java/edgehash/Index.java")
