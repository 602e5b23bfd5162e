// What the text from CuPy's JIT expects to find, and the builtins for a thread of one lane.
// It needs no header, so NVRTC alone can compile a kernel.

#define INLINE __device__ __forceinline__
#define CUDART_INF_F __int_as_float(0x7f800000)
#ifndef CHECK_INDEX
#define CHECK_INDEX(index, extent)
#endif

typedef long long Index;

namespace STD {
template <class... T> struct tuple {};
template <class Head, class... Tail> struct tuple<Head, Tail...> {
  Head head;
  tuple<Tail...> tail;
};
template <class A, class B> using pair = tuple<A, B>;

INLINE tuple<> make_tuple() { return {}; }
template <class Head, class... Tail>
INLINE tuple<Head, Tail...> make_tuple(Head head, Tail... tail) {
  return {head, STD::make_tuple(tail...)};
}
template <class A, class B> INLINE pair<A, B> make_pair(A a, B b) { return STD::make_tuple(a, b); }
template <int I, class... T> INLINE auto get(const tuple<T...>& values) {
  if constexpr (I == 0) return values.head;
  else return STD::get<I - 1>(values.tail);
}
}  // namespace STD

template <int N> struct Dim {};
template <int N> struct Shape { Index extents[N]; };
namespace STD {
template <int I, int N> INLINE Index get(const Shape<N>& shape) { return shape.extents[I]; }
}

// CuPy's name and interface, for contiguous arrays with 64-bit offsets only.
template <class T, int N, bool = true, bool = false> struct CArray {
  T* data;
  Shape<N> shape;

  INLINE Shape<N> get_shape() const { return shape; }
  INLINE T& operator[](Index i) const {
    CHECK_INDEX(i, shape.extents[0]);
    return data[i];
  }
  INLINE auto _slicing(Index i) const {
    CHECK_INDEX(i, shape.extents[0]);
    CArray<T, N - 1> part;
    for (int axis = 1; axis < N; ++axis) i *= part.shape.extents[axis - 1] = shape.extents[axis];
    part.data = data + i;
    return part;
  }
  template <class Indices, int K> INLINE auto _slicing(const Indices& indices, Dim<K>) const {
    if constexpr (K == 1) return _slicing(indices.head);
    else return _slicing(indices.head)._slicing(indices.tail, Dim<K - 1>());
  }
  template <class Indices> INLINE T& _indexing(const Indices& indices) const {
    if constexpr (N == 1) return (*this)[indices.head];
    else return _slicing(indices.head)._indexing(indices.tail);
  }
};

// Kernels divide only numbers that are not negative.
template <class T> INLINE T _floor_divide(T a, T b) { return a / b; }

namespace builtin {
template <class T> INLINE T min(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T max(T a, T b) { return a > b ? a : b; }
template <class T> INLINE T where(bool condition, T a, T b) { return condition ? a : b; }
INLINE float fma(float a, float b, float c) { return __fmaf_rn(a, b, c); }
INLINE double fma(double a, double b, double c) { return __fma_rn(a, b, c); }
INLINE float sqrt(float a) { return __fsqrt_rn(a); }
INLINE double sqrt(double a) { return __dsqrt_rn(a); }
INLINE int float_bits(float a) { return __float_as_int(a); }
INLINE float bits_float(int a) { return __int_as_float(a); }

template <class T> INLINE T each_lane(T a) { return a; }
INLINE int lane_numbers() { return 0; }
INLINE bool any_lane(bool condition) { return condition; }
INLINE Index count_lanes(bool condition) { return condition; }
INLINE Index first_lane(bool) { return 0; }
INLINE int least_lane(int a) { return a; }
template <class T> INLINE T in_lane(T a, Index) { return a; }

template <class T, int N> INLINE CArray<T, 1> local(T (&memory)[N], T value) {
#pragma unroll
  for (int i = 0; i < N; ++i) memory[i] = value;
  return {memory, {{N}}};
}
template <class T, int N> INLINE CArray<T, 1> pool(T (&memory)[N], T) { return {memory, {{N}}}; }
template <class T> INLINE T load(CArray<T, 1> array, Index i) { return array[i]; }
template <class T> INLINE void store(CArray<T, 1> array, Index i, T value) { array[i] = value; }
template <class T>
INLINE void gather_rows(CArray<T, 1> out, CArray<T, 2> table, CArray<int, 1> rows, Index i) {
  const CArray<T, 1> row = table._slicing(rows[i]);
#pragma unroll
  for (int axis = 0; axis < out.shape.extents[0]; ++axis) out[axis] = row[axis];
}
template <class T> INLINE void store_rows(CArray<T, 2> table, Index i, CArray<T, 1> values) {
#pragma unroll
  for (int axis = 0; axis < values.shape.extents[0]; ++axis) table._slicing(i)[axis] = values[axis];
}
template <class T> INLINE void prefetch(CArray<T, 2>, Index) {}

INLINE void atomic_add(CArray<Index, 1> array, Index i, Index value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(&array[i]), (unsigned long long)value);
}
INLINE void atomic_min(CArray<Index, 1> array, Index i, Index value) { atomicMin(&array[i], value); }
}  // namespace builtin
