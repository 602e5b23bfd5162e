// A warp's state, and the form of an instruction. Every operand is a slot of 64 bits in each lane.
#pragma once
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;
using Mask = u32;  // a bit for each lane

constexpr int LANES = 32;
constexpr u8 POISON = 0xA5;
#define FOR_LANES(lane, mask)                                                      \
  for (Mask left_ = (mask), lane; left_ && (lane = std::countr_zero(left_), true); \
       left_ &= left_ - 1)

enum Slot { UNUSED, THREAD, BLOCK, BLOCK_SIZE, LANE };
enum Kind { PLAIN, BRANCH, EXIT, COLLECTIVE };

struct Fault {
  std::string message;
};
struct Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&, Mask);
struct Operation {
  Kind kind;
  Handler run;
};

struct Instruction {
  const Operation* operation;
  s64 operands[6], results, count;
  s64 offset;  // of an address, or a branch's target
  s64 guard, negated, cost;
};

template <class T> struct List {
  const T* data;
  s64 size;
  const T* begin() const { return data; }
  const T* end() const { return data + size; }
};
struct Region {
  u64 start, size;
};

struct Request {
  List<Instruction> code;
  List<u64> initial;
  List<Region> arrays;
  List<s64> warps;
  s64 block, local_bytes, shared_bytes, independent, counted, undone, seed;
};

struct Counts {
  s64 instructions, active_lanes, distinct_lanes, requests, lines;
};
struct Overwritten {
  u8* address;
  size_t size;
  u64 bytes;
};
struct Path {
  s64 at;
  Mask lanes;
};  // lanes that wait at one instruction
struct alignas(64) Register {
  u64 in[LANES];
};

struct Warp {
  const Request* request;
  std::vector<Overwritten>* journal;
  u8* shared;
  std::vector<Register> registers;
  std::vector<u8> local;
  std::vector<Path> ready, blocked;
  Mask favoured;
  Counts counts;

  u64* operand(const Instruction& instruction, int index) {
    return registers[instruction.operands[index]].in;
  }
};

template <class T> inline T from_slot(u64 bits) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<float>(u32(bits));
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<double>(bits);
  else if constexpr (std::is_same_v<T, bool>)
    return bits & 1;
  else
    return T(bits);
}

// Signed values are extended, since a load may fill a wider register.
template <class T> inline u64 to_slot(T value) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<u32>(value);
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<u64>(value);
  else
    return u64(value);
}

inline Mask lanes_where(const u64* predicate) {
  u64 lanes = 0;
  for (u64 lane = 0; lane < LANES; ++lane) lanes |= (predicate[lane] & 1) << lane;
  return lanes;
}

inline std::unordered_map<std::string, Operation> operations;

// The opcode is the parts, joined by dots.
__attribute__((noinline)) inline void define(std::initializer_list<const char*> parts, Handler run,
                                             Kind kind = PLAIN) {
  std::string opcode;
  for (const char* part : parts)
    if (*part) opcode += std::string(opcode.empty() ? "" : ".") + part;
  operations[opcode] = {kind, run};
}
