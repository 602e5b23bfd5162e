// Loads, stores and atomics. Each access must be aligned, and lie wholly in one array.
#pragma once
#include "warp.h"

enum Space { GLOBAL, LOCAL, SHARED };
constexpr u64 LINE = 128, WORD = 4, BANKS = 32;

// The passes through the multiprocessor's cache that one request takes.
inline s64 count_lines(Space space, const u64* addresses, Mask lanes, u64 size) {
  u64 units[LANES * 4], *end = units;
  FOR_LANES (lane, lanes) {
    if (space == GLOBAL)
      *end++ = addresses[lane] / LINE;
    else
      for (u64 byte = 0; byte < size; byte += WORD) *end++ = (addresses[lane] + byte) / WORD;
  }
  std::sort(units, end);
  end = std::unique(units, end);
  // A line of local memory holds one word of every lane. Shared memory gives a word of each bank.
  if (space != SHARED) return end - units;
  s64 words[BANKS] = {};
  for (const u64* word = units; word < end; ++word) ++words[*word % BANKS];
  return *std::max_element(words, words + BANKS);
}

// Finds where on the host each lane's bytes are.
__attribute__((noinline)) inline void locate(Warp& warp, Space space, const u64* bases, s64 offset,
                                             Mask lanes, u64 size, u8** places) {
  const Request& request = *warp.request;
  Region region{0, u64(space == LOCAL    ? request.local_bytes
                       : space == SHARED ? request.shared_bytes
                                         : 0)};
  u64 addresses[LANES];
  FOR_LANES (lane, lanes) {
    const u64 address = addresses[lane] =
        space == SHARED ? u32(bases[lane] + offset) : bases[lane] + offset;
    const auto holds = [&](Region own) {
      return own.size >= size && address - own.start <= own.size - size;
    };
    if (address & (size - 1)) throw Fault{"lane " + std::to_string(lane) + " is misaligned"};
    if (!holds(region)) {
      const Region* found = std::find_if(request.arrays.begin(), request.arrays.end(), holds);
      if (space != GLOBAL || found == request.arrays.end())
        throw Fault{"lane " + std::to_string(lane) + " is out of bounds"};
      region = *found;
    }
    places[lane] = space == GLOBAL   ? reinterpret_cast<u8*>(address)
                   : space == SHARED ? warp.shared + address
                                     : warp.local.data() + lane * request.local_bytes + address;
  }
  warp.counts.requests += 1;
  if (request.counted) warp.counts.lines += count_lines(space, addresses, lanes, size);
}

template <class T> T read(const u8* place) {
  T value;
  std::memcpy(&value, place, sizeof(T));
  return value;
}

template <Space space, class T> void write(Warp& warp, u8* place, T value) {
  if (space == GLOBAL && warp.request->undone)
    warp.journal->push_back({place, sizeof(T), u64(read<T>(place))});
  std::memcpy(place, &value, sizeof(T));
}

template <Space space, class T> void load(Warp& warp, const Instruction& own, Mask lanes) {
  u8* places[LANES];
  locate(warp, space, warp.operand(own, own.results), own.offset, lanes, own.results * sizeof(T),
         places);
  for (int part = 0; part < own.results; ++part) {
    u64* out = warp.operand(own, part);
    FOR_LANES (lane, lanes) out[lane] = to_slot(read<T>(places[lane] + part * sizeof(T)));
  }
}

template <Space space, class T> void store(Warp& warp, const Instruction& own, Mask lanes) {
  u8* places[LANES];
  locate(warp, space, warp.operand(own, 0), own.offset, lanes, (own.count - 1) * sizeof(T), places);
  for (int part = 0; part < own.count - 1; ++part) {
    const u64* in = warp.operand(own, 1 + part);
    FOR_LANES (lane, lanes) write<space>(warp, places[lane] + part * sizeof(T), T(in[lane]));
  }
}

template <Space space, class T, bool Adds>
void atomic(Warp& warp, const Instruction& own, Mask lanes) {
  u8* places[LANES];
  locate(warp, space, warp.operand(own, 1), own.offset, lanes, sizeof(T), places);
  int most = 0;  // lanes with one address take turns
  FOR_LANES (lane, lanes) {
    const T old = read<T>(places[lane]), value = warp.operand(own, 2)[lane];
    write<space>(warp, places[lane], Adds ? T(old + value) : std::min(old, value));
    warp.operand(own, 0)[lane] = to_slot(old);
    int earlier = 0;
    FOR_LANES (other, lanes & ((1u << lane) - 1)) earlier += places[other] == places[lane];
    most = std::max(most, earlier);
  }
  if (warp.request->counted) warp.counts.lines += most;
}

template <Space space, class T>
void define_transfers(const char* name, std::initializer_list<const char*> types) {
  for (const char* type : types) {
    define({"ld", name, type}, load<space, T>), define({"st", name, type}, store<space, T>);
    for (const char* vector : {"v2", "v4"}) {
      define({"ld", name, vector, type}, load<space, T>);
      define({"st", name, vector, type}, store<space, T>);
    }
  }
}

template <Space space> void define_space(const char* name) {
  define_transfers<space, u32>(name, {"u32", "b32", "f32"});
  define_transfers<space, s32>(name, {"s32"});
  define_transfers<space, u64>(name, {"u64", "s64", "b64", "f64"});
  define({"atom", name, "add.u32"}, atomic<space, u32, true>);
  define({"atom", name, "add.u64"}, atomic<space, u64, true>);
  define({"atom", name, "min.s64"}, atomic<space, s64, false>);
}

inline void define_memory() {
  define_space<GLOBAL>("global"), define_space<LOCAL>("local"), define_space<SHARED>("shared");
  // No instruction that makes a generic address of the other spaces is known, so these are global.
  define_space<GLOBAL>("");
}
