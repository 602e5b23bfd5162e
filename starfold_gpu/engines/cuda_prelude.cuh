// What the text from CuPy's JIT expects to find, and the builtins for a thread, which is one lane.
// The LANES threads of a packet lie together in a warp. No header is needed, so NVRTC alone can
// compile a kernel.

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
template <> struct Shape<0> {};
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
    part.data = data + i * copy_extents<1>(part.shape);
    return part;
  }
  // Returns their product. A loop would hide fixed extents until the compiler has done unrolling.
  template <int AXIS> INLINE Index copy_extents(Shape<N - 1>& part) const {
    if constexpr (AXIS == N) return 1;
    else return (part.extents[AXIS - 1] = shape.extents[AXIS]) * copy_extents<AXIS + 1>(part);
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

template <int BYTES, class T> INLINE T* aligned(T* data) {
  return static_cast<T*>(__builtin_assume_aligned(data, BYTES));
}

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
INLINE int lane_numbers() { return threadIdx.x % LANES; }

#if LANES == 1
INLINE bool any_lane(bool condition) { return condition; }
INLINE Index count_lanes(bool condition) { return condition; }
INLINE Index first_lane(bool) { return 0; }
INLINE int least_lane(int a) { return a; }
INLINE int sum_lanes(int a) { return a; }
template <class T> INLINE T in_lane(T a, Index) { return a; }
template <class T> INLINE T shift_lanes(T before, T) { return before; }
INLINE void sync_lanes() {}

#define SHARED(T, name, size) T name[1][size]
INLINE void count_into(CArray<int, 1> counts, int bin, bool wanted) {
  if (wanted) ++counts[bin];
}
INLINE int lanes_before(bool) { return 0; }
#else
// A warp's packets go their own ways, so every collective names the threads of one alone.
INLINE unsigned packet_start() { return threadIdx.x & (32 - LANES); }
INLINE unsigned packet() { return ~0u >> (32 - LANES) << packet_start(); }
INLINE unsigned ballot(bool condition) { return __ballot_sync(packet(), condition) & packet(); }

INLINE bool any_lane(bool condition) { return __any_sync(packet(), condition); }
INLINE Index count_lanes(bool condition) { return __popc(ballot(condition)); }
INLINE Index first_lane(bool condition) { return (__ffs(ballot(condition)) - 1) & (LANES - 1); }
#if __CUDA_ARCH__ >= 800
INLINE int least_lane(int a) { return __reduce_min_sync(packet(), a); }
INLINE int sum_lanes(int a) { return __reduce_add_sync(packet(), a); }
#else
template <class Join> INLINE int butterfly(int a, Join join) {
  for (int gap = LANES / 2; gap; gap /= 2) a = join(a, __shfl_xor_sync(packet(), a, gap));
  return a;
}
INLINE int least_lane(int a) { return butterfly(a, [](int a, int b) { return min(a, b); }); }
INLINE int sum_lanes(int a) { return butterfly(a, [](int a, int b) { return a + b; }); }
#endif
template <class T> INLINE T in_lane(T a, Index lane) {
  return __shfl_sync(packet(), a, lane, LANES);
}
template <class T> INLINE T shift_lanes(T before, T a) {
  return in_lane(lane_numbers() == LANES - 1 ? before : a, (lane_numbers() - 1) & (LANES - 1));
}
INLINE void sync_lanes() { __syncwarp(packet()); }

#define SHARED(T, name, size) __shared__ T name[BLOCK / LANES][size]
INLINE void count_into(CArray<int, 1> counts, int bin, bool wanted) {
  if (wanted) atomicAdd(&counts[bin], 1);
}
INLINE int lanes_before(bool condition) {
  return __popc(ballot(condition) & ((1u << (threadIdx.x & 31)) - 1));
}
#endif

INLINE Index enqueue(CArray<int, 1> queue, Index size, int value, bool wanted) {
  const int place = int(size) + lanes_before(wanted);
  if (wanted) queue[place] = value;
  return size + count_lanes(wanted);
}

template <class T, int N> INLINE CArray<T, 1> local(T (&memory)[N], T value) {
#pragma unroll
  for (int i = 0; i < N; ++i) memory[i] = value;
  return {memory, {{N}}};
}
template <class T, int N> INLINE CArray<T, 1> scratch(T (&memory)[N], T) { return {memory, {{N}}}; }
template <class T, int N> INLINE CArray<T, 1> buffer(T (&memory)[N], T) { return {memory, {{N}}}; }
template <class T, int PACKETS, int N> INLINE CArray<T, 1> shared(T (&memory)[PACKETS][N], T) {
  return {memory[threadIdx.x / LANES % PACKETS], {{N}}};
}
template <class T> INLINE Index append(CArray<T, 1> buffer, Index size, T value, bool wanted) {
  if (wanted) buffer[size] = value;
  return size + wanted;
}
template <class T> INLINE T load(CArray<T, 1> array, Index i) { return array[i + lane_numbers()]; }
template <class T> INLINE void store(CArray<T, 1> array, Index i, T value) {
  array[i + lane_numbers()] = value;
}

// A scattered access costs a cache line however few bytes it takes, so rows move in fours or twos.
template <class Piece> INLINE Piece& piece_at(CArray<float, 1> row, int axis) {
  CHECK_INDEX(axis + Index(sizeof(Piece) / sizeof(float)) - 1, row.shape.extents[0]);
  return reinterpret_cast<Piece&>(row[axis]);
}
INLINE void copy_row(CArray<float, 1> out, CArray<float, 1> row) {
  const int axes = out.shape.extents[0];
#pragma unroll
  for (int axis = 0; axis < axes; axis += 4) {
    if (axis + 2 < axes) {
      const float4 four = piece_at<float4>(row, axis);
      out[min(axis + 3, axes - 1)] = four.w;
      out[axis + 2] = four.z, out[axis + 1] = four.y, out[axis] = four.x;
    } else {
      const float2 two = piece_at<float2>(row, axis);
      out[min(axis + 1, axes - 1)] = two.y;
      out[axis] = two.x;
    }
  }
}
INLINE void gather_rows(CArray<float, 1> out, CArray<float, 2> table, CArray<int, 1> rows,
                        Index i) {
  copy_row(out, table._slicing(load(rows, i)));
}
INLINE void load_rows(CArray<float, 1> out, CArray<float, 2> table, Index i) {
  copy_row(out, table._slicing(i + lane_numbers()));
}
INLINE void store_rows(CArray<float, 2> table, Index i, CArray<float, 1> values) {
  const CArray<float, 1> row = table._slicing(i + lane_numbers());
  const int axes = values.shape.extents[0];
#pragma unroll
  for (int axis = 0; axis < axes; axis += 4) {
    const auto at = [&](int offset) { return values[min(axis + offset, axes - 1)]; };
    if (axis + 2 < axes) piece_at<float4>(row, axis) = {at(0), at(1), at(2), at(3)};
    else piece_at<float2>(row, axis) = {at(0), at(1)};
  }
}
template <class T, int N> INLINE void prefetch(CArray<T, N>, Index) {}

INLINE void atomic_add(CArray<Index, 1> array, Index i, Index value) {
  if (lane_numbers() == 0) atomicAdd(reinterpret_cast<unsigned long long*>(&array[i]), value);
}
INLINE void atomic_min(CArray<Index, 1> array, Index i, Index value) {
  if (lane_numbers() == 0) atomicMin(&array[i], value);
}
}  // namespace builtin
