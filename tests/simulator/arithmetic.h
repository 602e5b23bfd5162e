// Instructions in which each lane works alone on its registers, as the PTX ISA defines them.
#pragma once
#include "warp.h"

// Applies F to the operands after the first, read as `In`. A `Checked` one may throw, and so is
// kept from the idle lanes; the others run in all, as SIMD.
template <class F, bool Checked, class... In>
void apply(Warp& warp, const Instruction& own, Mask lanes) {
  [&]<size_t... I>(std::index_sequence<I...>) {
    const u64* in[] = {warp.operand(own, 1 + I)...};
    u64* out = warp.operand(own, 0);
    if constexpr (Checked) {
      FOR_LANES (lane, lanes) out[lane] = to_slot(F()(from_slot<In>(in[I][lane])...));
    } else {
#pragma GCC ivdep
      for (u64 lane = 0; lane < LANES; ++lane) {
        const u64 value = to_slot(F()(from_slot<In>(in[I][lane])...)),
                  on = -(u64(lanes) >> lane & 1);
        out[lane] = (value & on) | (out[lane] & ~on);
      }
    }
  }(std::index_sequence_for<In...>());
}
template <class... In, class F> Handler each(F) { return apply<F, false, In...>; }
template <class... In, class F> Handler checked(F) { return apply<F, true, In...>; }

template <class T> void define_comparisons(const char* type) {
  define({"setp.eq", type}, each<T, T>([](T a, T b) { return a == b; }));
  define({"setp.ne", type}, each<T, T>([](T a, T b) { return (a < b) | (a > b); }));
  define({"setp.lt", type}, each<T, T>([](T a, T b) { return a < b; }));
  define({"setp.le", type}, each<T, T>([](T a, T b) { return a <= b; }));
  define({"setp.gt", type}, each<T, T>([](T a, T b) { return a > b; }));
  define({"setp.ge", type}, each<T, T>([](T a, T b) { return a >= b; }));
}

inline void define_moves(const char* type) {
  define({"mov", type}, each<u64>([](u64 a) { return a; }));
  define({"selp", type}, each<u64, u64, u64>([](u64 a, u64 b, u64 c) { return c & 1 ? a : b; }));
}

// The low bits of these do not depend on the width or the sign.
inline void define_logic(const char* type) {
  define_moves(type);
  define({"and", type}, each<u64, u64>([](u64 a, u64 b) { return a & b; }));
  define({"or", type}, each<u64, u64>([](u64 a, u64 b) { return a | b; }));
  define({"xor", type}, each<u64, u64>([](u64 a, u64 b) { return a ^ b; }));
  define({"not", type}, each<u64>([](u64 a) { return ~a; }));
  define({"shl", type}, each<u64, u32>([](u64 a, u32 by) { return by < 64 ? a << by : 0; }));
}

inline void define_wrapping(const char* type) {
  define_moves(type);
  define({"add", type}, each<u64, u64>([](u64 a, u64 b) { return a + b; }));
  define({"sub", type}, each<u64, u64>([](u64 a, u64 b) { return a - b; }));
  define({"neg", type}, each<u64>([](u64 a) { return -a; }));
  define({"mul.lo", type}, each<u64, u64>([](u64 a, u64 b) { return a * b; }));
  define({"mad.lo", type}, each<u64, u64, u64>([](u64 a, u64 b, u64 c) { return a * b + c; }));
}

template <class T> T divisor(T value) {
  if (!value) throw Fault{"an integer is divided by zero"};
  return value;
}

template <class T, class Wide> void define_integers(const char* type) {
  constexpr u32 BITS = 8 * sizeof(T);
  define_wrapping(type);
  define_comparisons<T>(type);
  define({"min", type}, each<T, T>([](T a, T b) { return a < b ? a : b; }));
  define({"max", type}, each<T, T>([](T a, T b) { return a > b ? a : b; }));
  define({"div", type}, checked<T, T>([](T a, T b) { return T(Wide(a) / divisor(b)); }));
  define({"rem", type}, checked<T, T>([](T a, T b) { return T(Wide(a) % divisor(b)); }));
  define({"mul.hi", type}, checked<T, T>([](T a, T b) { return T(Wide(a) * b >> BITS); }));
  define({"shr", type},
         each<T, u32>([](T a, u32 by) { return T(by < BITS ? a >> by : a >> (BITS - 1) >> 1); }));
  if constexpr (BITS < 64)
    define({"mul.wide", type}, each<T, T>([](T a, T b) { return Wide(a) * Wide(b); }));
}

template <class T> void define_bits(const char* type) {
  define_logic(type);
  define_comparisons<T>(type);
  define({"popc", type}, checked<T>([](T a) { return std::popcount(a); }));
  define({"clz", type}, checked<T>([](T a) { return std::countl_zero(a); }));
  define({"brev", type}, checked<T>([](T a) {
           T reversed = 0;
           for (; a; a &= a - 1) reversed |= T(1) << (8 * sizeof(T) - 1 - std::countr_zero(a));
           return reversed;
         }));
  define({"bfi", type}, each<T, T, u8, u8>([](T part, T whole, u8 first, u8 length) {
           const u64 ones = length < 64 ? (u64(1) << length) - 1 : ~u64(0);
           return first < 64 ? T((whole & ~(ones << first)) | (part & ones) << first) : whole;
         }));
}

// A NaN loses to a number, and -0 is below 0.
template <class T> T least(T a, T b) {
  return a == b ? from_slot<T>(to_slot(a) | to_slot(b)) : (a < b) | (b != b) ? a : b;
}

template <class T> void define_floats(const char* type) {
  define_moves(type);
  define_comparisons<T>(type);
  define({"setp.equ", type}, each<T, T>([](T a, T b) { return !((a < b) | (a > b)); }));
  define({"setp.neu", type}, each<T, T>([](T a, T b) { return a != b; }));
  define({"setp.ltu", type}, each<T, T>([](T a, T b) { return !(a >= b); }));
  define({"setp.leu", type}, each<T, T>([](T a, T b) { return !(a > b); }));
  define({"setp.gtu", type}, each<T, T>([](T a, T b) { return !(a <= b); }));
  define({"setp.geu", type}, each<T, T>([](T a, T b) { return !(a < b); }));
  // Without ".rn" the assembler may fuse or approximate these, so those spellings stay unknown.
  define({"add.rn", type}, each<T, T>([](T a, T b) { return a + b; }));
  define({"sub.rn", type}, each<T, T>([](T a, T b) { return a - b; }));
  define({"mul.rn", type}, each<T, T>([](T a, T b) { return a * b; }));
  define({"div.rn", type}, each<T, T>([](T a, T b) { return a / b; }));
  define({"rcp.rn", type}, each<T>([](T a) { return 1 / a; }));
  define({"sqrt.rn", type}, each<T>([](T a) { return std::sqrt(a); }));
  define({"fma.rn", type}, each<T, T, T>([](T a, T b, T c) { return std::fma(a, b, c); }));
  define({"neg", type}, each<T>([](T a) { return -a; }));
  define({"min", type}, each<T, T>([](T a, T b) { return least(a, b); }));
  define({"max", type}, each<T, T>([](T a, T b) { return -least(-a, -b); }));
}

// A GPU saturates a float that does not fit, and a CPU does not, so their bits would differ.
template <class To, class From> To truncate(From value) {
  constexpr From END = -From(std::numeric_limits<To>::min());
  if (!(value >= -END && value < END)) throw Fault{"a float does not fit its integer"};
  return To(value);
}

template <class From> void define_conversions(const char* from) {
  if constexpr (std::is_floating_point_v<From>) {
    define({"cvt.rzi.s32", from}, checked<From>([](From a) { return truncate<s32>(a); }));
    define({"cvt.rzi.s64", from}, checked<From>([](From a) { return truncate<s64>(a); }));
  } else {
    for (const char* to : {"cvt.u16", "cvt.s16", "cvt.u32", "cvt.s32", "cvt.u64", "cvt.s64"})
      define({to, from}, each<From>([](From a) { return a; }));
  }
  define({"cvt.rn.f32", from}, each<From>([](From a) { return float(a); }));
  define({std::is_same_v<From, float> ? "cvt.f64" : "cvt.rn.f64", from},
         each<From>([](From a) { return double(a); }));
}

inline void define_arithmetic() {
  define_logic("pred");
  define_bits<u16>("b16"), define_bits<u32>("b32"), define_bits<u64>("b64");
  define_integers<s16, s32>("s16"), define_integers<u16, u32>("u16");
  define_integers<s32, s64>("s32"), define_integers<u32, u64>("u32");
  define_integers<s64, __int128>("s64"), define_integers<u64, unsigned __int128>("u64");
  define_floats<float>("f32"), define_floats<double>("f64");
  define_conversions<s16>("s16"), define_conversions<u16>("u16");
  define_conversions<s32>("s32"), define_conversions<u32>("u32");
  define_conversions<s64>("s64"), define_conversions<u64>("u64");
  define_conversions<float>("f32"), define_conversions<double>("f64");
  define({"bfind.shiftamt.u32"}, checked<u32>([](u32 a) { return a ? std::countl_zero(a) : -1; }));
  define({"cvta.to.global.u64"}, operations["mov.u64"].run);
}
