// Enough of CUDA for g++ to build a kernel's text, and a launcher that runs its threads.
#include <stdio.h>
#include <stdlib.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define CHECK_INDEX(index, extent) \
  if ((index) < 0 || (index) >= (extent)) refuse_index(index, extent, __LINE__)

static struct { unsigned x; } threadIdx, blockIdx, blockDim;

[[noreturn]] static void refuse_index(long long index, long long extent, int line) {
  fprintf(stderr, "index %lld is outside an axis of %lld (line %d)\n", index, extent, line);
  abort();
}
static int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
static float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
#define __fmaf_rn __builtin_fmaf
#define __fma_rn __builtin_fma
#define __fsqrt_rn __builtin_sqrtf
#define __dsqrt_rn __builtin_sqrt
template <class T> static void atomicAdd(T* address, T value) { *address += value; }
template <class T> static void atomicMin(T* address, T value) {
  if (value < *address) *address = value;
}

template <class... Parameter> struct Launcher {
  template <class... Bound>
  static void call(void (*kernel)(Parameter...), const long long*, Bound... bound)
    requires(sizeof...(Bound) == sizeof...(Parameter)) { kernel((Parameter)bound...); }
  template <class... Bound>
  static void call(void (*kernel)(Parameter...), const long long* words, Bound... bound)
    requires(sizeof...(Bound) < sizeof...(Parameter)) { call(kernel, words + 1, bound..., *words); }
};

// A GPU promises no order, so the threads run in the caller's: start, start + stride, ...
template <class... Parameter>
static int run_threads(void (*kernel)(Parameter...), const long long* words, long long count,
                       const long long* shape) {
  if (count != sizeof...(Parameter)) return 1;
  const long long block = shape[0], threads = shape[1], stride = shape[3];
  blockDim.x = block;
  for (long long done = 0, thread = shape[2]; done < shape[4]; ++done) {
    blockIdx.x = thread / block, threadIdx.x = thread % block;
    Launcher<Parameter...>::call(kernel, words);
    thread = (thread + stride) % threads;
  }
  return 0;
}
