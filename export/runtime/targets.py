"""The machines that the runtime is compiled for. Each names only what every such device has."""

from dataclasses import dataclass

X86_64_V2 = "x86-64-v2"  # SSE4.2 and POPCNT, which Android's x86_64 ABI also guarantees
X86_64_V3 = "x86-64-v3"  # AVX2
AVX512 = "+avx512vbmi,+avx512vpopcntdq,-prefer-256-bit"
ARMV7 = "+neon,+vfp3,+thumb-mode"


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str = "generic"
    features: str = ""
    vector_bytes: int = 16

    @property
    def family(self) -> str:
        architecture = self.triple.split("-")[0]
        return {"x86_64": "x86", "aarch64": "arm64", "arm64": "arm64", "thumbv7": "arm32", "wasm32": "wasm"}[
            architecture
        ]

    @property
    def pointer_bits(self) -> int:
        return 32 if self.family in ("arm32", "wasm") else 64


def x86_64(triple: str, vector_bytes: int) -> Target:
    cpu, features = {16: (X86_64_V2, ""), 32: (X86_64_V3, ""), 64: ("x86-64-v4", AVX512)}[vector_bytes]
    return Target(triple, cpu, features, vector_bytes)


TARGETS = {
    "android-arm64": Target("aarch64-linux-android21"),
    "android-armv7": Target("thumbv7-linux-androideabi21", features=ARMV7),
    "android-x86_64": x86_64("x86_64-linux-android21", 16),
    "ios-arm64": Target("arm64-apple-ios13.0"),
    "ios-simulator-arm64": Target("arm64-apple-ios14.0-simulator"),
    "ios-simulator-x86_64": x86_64("x86_64-apple-ios13.0-simulator", 16),
    "linux-arm64": Target("aarch64-unknown-linux-gnu"),
    "linux-armv7": Target("thumbv7-unknown-linux-gnueabihf", features=ARMV7),
    "linux-x86_64": x86_64("x86_64-unknown-linux-gnu", 16),
    "linux-x86_64-avx2": x86_64("x86_64-unknown-linux-gnu", 32),
    "linux-x86_64-avx512": x86_64("x86_64-unknown-linux-gnu", 64),
    "wasm32": Target(
        "wasm32-unknown-unknown", features="+simd128,+bulk-memory,+nontrapping-fptoint,+sign-ext"
    ),
}
