// Instructions that the lanes of a mask carry out together. The mask is their last operand, and a
// handler is called once for each mask, when all of its lanes have arrived.
#pragma once
#include "warp.h"

inline void give_all(Warp& warp, const Instruction& own, Mask members, u64 value) {
  FOR_LANES (lane, members) warp.operand(own, 0)[lane] = value;
}

template <class F> Handler vote(F) {
  return [](Warp& warp, const Instruction& own, Mask members) {
    give_all(warp, own, members, F()(lanes_where(warp.operand(own, 1)) & members, members));
  };
}

template <class T, class F> Handler reduce(F) {
  return [](Warp& warp, const Instruction& own, Mask members) {
    const u64* in = warp.operand(own, 1);
    T total = in[std::countr_zero(members)];
    FOR_LANES (lane, members & (members - 1)) total = F()(total, T(in[lane]));
    give_all(warp, own, members, to_slot(total));
  };
}

template <class T> void match_any(Warp& warp, const Instruction& own, Mask members) {
  const Register in = warp.registers[own.operands[1]];
  FOR_LANES (lane, members) {
    Mask equal = 0;
    FOR_LANES (other, members) equal |= Mask(T(in.in[other]) == T(in.in[lane])) << other;
    warp.operand(own, 0)[lane] = equal;
  }
}

enum Shuffle { INDEX, UP, DOWN, BUTTERFLY };

template <Shuffle mode> void shuffle(Warp& warp, const Instruction& own, Mask members) {
  const Register in = warp.registers[own.operands[2]];
  FOR_LANES (lane, members) {
    const int given = warp.operand(own, 3)[lane] & 31, packed = warp.operand(own, 4)[lane];
    const int segment = packed >> 8 & 31, first = lane & segment,
              limit = first | (packed & 31 & ~segment);
    const int wanted = mode == INDEX  ? first | (given & ~segment)
                       : mode == UP   ? int(lane) - given
                       : mode == DOWN ? lane + given
                                      : lane ^ given;
    const bool within = mode == UP ? wanted >= limit : wanted <= limit;
    const int source = within ? wanted : lane;
    if (!(members >> source & 1))
      throw Fault{"lane " + std::to_string(lane) + " reads a lane outside its mask"};
    warp.operand(own, 0)[lane] = in.in[source];
    warp.operand(own, 1)[lane] = within;
  }
}

inline void define_collectives() {
  const std::pair<const char*, Handler> handlers[] = {
      {"bar.warp.sync", [](Warp&, const Instruction&, Mask) {}},
      {"vote.sync.ballot.b32", vote([](Mask ayes, Mask) { return ayes; })},
      {"vote.sync.any.pred", vote([](Mask ayes, Mask) { return ayes != 0; })},
      {"vote.sync.all.pred", vote([](Mask ayes, Mask members) { return ayes == members; })},
      {"redux.sync.add.s32", reduce<u32>([](u32 a, u32 b) { return a + b; })},
      {"redux.sync.min.s32", reduce<s32>([](s32 a, s32 b) { return std::min(a, b); })},
      {"redux.sync.max.s32", reduce<s32>([](s32 a, s32 b) { return std::max(a, b); })},
      {"match.any.sync.b32", match_any<u32>},
      {"match.any.sync.b64", match_any<u64>},
      {"shfl.sync.idx.b32", shuffle<INDEX>},
      {"shfl.sync.up.b32", shuffle<UP>},
      {"shfl.sync.down.b32", shuffle<DOWN>},
      {"shfl.sync.bfly.b32", shuffle<BUTTERFLY>},
  };
  for (const auto& [opcode, handler] : handlers) define({opcode}, handler, COLLECTIVE);
}
