#!/usr/bin/env bash
# Fuzzes under ASan and UBSan, with clang's libFuzzer: run.sh [SECONDS [TARGET...]]
set -euo pipefail
cd "$(dirname "$0")/../.."
build=${MARQ_BUILD:-build-fuzz}
seconds=${1:-600}
targets=("${@:2}")
[ $# -gt 1 ] || mapfile -t targets < <(ls tests/fuzz/seeds)

CC=clang cmake -B "$build" -DMARQ_FUZZ=ON -DMARQ_SANITIZE=ON -DMARQ_CUDA=OFF >/dev/null
for target in "${targets[@]}"; do
    cmake --build "$build" --target "fuzz_$target" >/dev/null
    mkdir -p "$build/corpus/$target"
    "$build/tests/fuzz/fuzz_$target" -max_total_time="$seconds" -max_len=2048 -timeout=30 \
        -artifact_prefix="$build/$target-" "$build/corpus/$target" "tests/fuzz/seeds/$target"
done
