// The scheduler. Of a warp's lanes, those at the earliest instruction run first, so lanes that have
// parted meet again as soon as they can. A block's warps are resident together.
#include <random>

#include "arithmetic.h"
#include "collectives.h"
#include "memory.h"

namespace {
constexpr Mask ALL = ~Mask(0), HALF = 0xFFFF;

struct Outcome {
  s64 at;  // the instruction that ran last
  Counts counts;
  s64 longest_instructions, longest_requests;
};

void park(std::vector<Path>& paths, s64 at, Mask lanes) {
  if (!lanes) return;
  for (Path& path : paths)
    if (path.at == at) return void(path.lanes |= lanes);
  paths.push_back({at, lanes});
}

Mask take(std::vector<Path>& paths, s64 at, Mask wanted) {
  for (Path& path : paths) {
    if (path.at != at) continue;
    const Mask taken = path.lanes & wanted;
    if (!(path.lanes &= ~wanted)) path = paths.back(), paths.pop_back();
    return taken;
  }
  return 0;
}

template <class T> Mask lanes_unlike(const u64* values, T value) {
  u64 lanes = 0;
  for (u64 lane = 0; lane < LANES; ++lane) lanes |= u64(T(values[lane]) != value) << lane;
  return lanes;
}

int count_distinct(Warp& warp, const Instruction& own, Mask lanes) {
  int count = 0;
  for (const Mask half : {lanes & HALF, lanes & ~HALF}) {
    if (!half) continue;
    const auto varies = [&](const u64* values) {
      return (lanes_unlike(values, values[std::countr_zero(half)]) & half) != 0;
    };
    bool distinct = own.guard != UNUSED && varies(warp.registers[own.guard].in);
    for (int index = own.results; index < own.count && !distinct; ++index)
      distinct = varies(warp.operand(own, index));
    count += distinct ? std::popcount(half) : 1;
  }
  return count;
}

class Launch {
 public:
  Launch(const Request& request, Outcome& outcome)
      : request(request),
        outcome(outcome),
        random(request.seed + 1),
        warps(request.block / LANES) {}

  ~Launch() {
    for (auto old = journal.rbegin(); old != journal.rend(); ++old)
      std::memcpy(old->address, &old->bytes, old->size);
  }

  void run() {
    for (const s64* next = request.warps.begin(); next != request.warps.end();) {
      shared.assign(request.shared_bytes, POISON);
      std::vector<Warp*> resident;
      const s64 size = warps.size(), block = *next / size;
      for (; next != request.warps.end() && *next / size == block; ++next)
        resident.push_back(&start(block, *next % size));
      while (!resident.empty()) {
        const auto chosen =
            resident.begin() + (request.independent ? random() % resident.size() : 0);
        advance(**chosen);
        if ((*chosen)->ready.empty()) finish(**chosen), resident.erase(chosen);
      }
    }
  }

 private:
  const Request& request;
  Outcome& outcome;
  std::mt19937 random;
  std::vector<Warp> warps;
  std::vector<u8> shared;
  std::vector<Overwritten> journal;

  Warp& start(s64 block, s64 number) {
    Warp& warp = warps[number];
    if (warp.registers.empty()) {
      warp.registers.resize(request.initial.size);
      for (s64 slot = 0; slot < request.initial.size; ++slot)
        std::fill_n(warp.registers[slot].in, LANES, request.initial.data[slot]);
    }
    for (int lane = 0; lane < LANES; ++lane) {
      warp.registers[THREAD].in[lane] = number * LANES + lane;
      warp.registers[BLOCK].in[lane] = block;
      warp.registers[BLOCK_SIZE].in[lane] = request.block;
      warp.registers[LANE].in[lane] = lane;
    }
    warp.request = &request, warp.journal = &journal, warp.shared = shared.data();
    warp.local.assign(LANES * request.local_bytes, POISON);
    warp.ready = {{0, ALL}}, warp.counts = {};
    warp.favoured = request.independent ? random() : ALL;
    return warp;
  }

  void finish(const Warp& warp) {
    if (!warp.blocked.empty()) {
      outcome.at = warp.blocked[0].at;
      throw Fault{"lane " + std::to_string(std::countr_zero(warp.blocked[0].lanes)) +
                  " waits at a collective that some lane of its mask does not reach"};
    }
    outcome.counts.instructions += warp.counts.instructions;
    outcome.counts.active_lanes += warp.counts.active_lanes;
    outcome.counts.distinct_lanes += warp.counts.distinct_lanes;
    outcome.counts.requests += warp.counts.requests;
    outcome.counts.lines += warp.counts.lines;
    outcome.longest_instructions = std::max(outcome.longest_instructions, warp.counts.instructions);
    outcome.longest_requests = std::max(outcome.longest_requests, warp.counts.requests);
  }

  // The favoured lanes run until none of them can.
  Path choose(Warp& warp) {
    s64 at = request.code.size;
    for (const Path& path : warp.ready)
      if (path.lanes & warp.favoured) at = std::min(at, path.at);
    if (at < request.code.size) return {at, take(warp.ready, at, warp.favoured)};
    warp.favoured = ALL;
    return choose(warp);
  }

  void count(Warp& warp, const Instruction& own, Mask lanes) {
    if (!own.cost) return;
    warp.counts.instructions += 1;
    warp.counts.active_lanes += std::popcount(lanes);
    if (request.counted) warp.counts.distinct_lanes += count_distinct(warp, own, lanes);
  }

  // Runs the collective for each mask that is now complete, and returns the lanes that may go on.
  Mask meet(Warp& warp, s64 at, Mask lanes) {
    const Instruction& own = request.code.data[at];
    const Mask arrived = lanes | take(warp.blocked, at, ALL);
    const u64* masks = warp.operand(own, own.count - 1);
    Mask released = 0;
    for (Mask left = arrived; left;) {
      const int lane = std::countr_zero(left);
      const Mask members = masks[lane];
      if (!(members >> lane & 1) || (lanes_unlike(masks, members) & members & arrived))
        throw Fault{"lane " + std::to_string(lane) + " disagrees with its mask"};
      left &= ~members;
      if (members & ~arrived) continue;
      count(warp, own, members);
      own.operation->run(warp, own, members);
      released |= members;
    }
    park(warp.blocked, at, arrived & ~released);
    if (released && request.independent) warp.favoured = random();
    return released;
  }

  // Runs one path to the end of its basic block, or to a collective.
  void advance(Warp& warp) {
    for (auto [at, lanes] = choose(warp); lanes; ++at) {
      const Instruction& own = request.code.data[outcome.at = at];
      Mask enabled = lanes;
      if (own.guard != UNUSED)
        enabled &= lanes_where(warp.registers[own.guard].in) ^ (own.negated ? ALL : 0);
      const Kind kind = own.operation->kind;
      if (kind == COLLECTIVE)
        return park(warp.ready, at + 1, (lanes & ~enabled) | meet(warp, at, enabled));
      const s64 requests = warp.counts.requests;
      count(warp, own, lanes);
      if (kind == PLAIN && enabled) own.operation->run(warp, own, enabled);
      if (kind == BRANCH) park(warp.ready, own.offset, enabled);
      if (kind != PLAIN) lanes &= ~enabled;
      // Another warp may write between any two accesses.
      if (request.independent && warp.counts.requests > requests)
        return park(warp.ready, at + 1, lanes);
    }
  }
};

const bool defined = [] {
  define_arithmetic(), define_memory(), define_collectives();
  define({"bra"}, nullptr, BRANCH), define({"bra.uni"}, nullptr, BRANCH);
  define({"ret"}, nullptr, EXIT), define({"exit"}, nullptr, EXIT);
  define({"trap"}, [](Warp&, const Instruction&, Mask) { throw Fault{"the kernel trapped"}; });
  return true;
}();
}  // namespace

extern "C" const Operation* find_operation(const char* opcode) {
  const auto found = operations.find(opcode);
  return found == operations.end() ? nullptr : &found->second;
}

// Returns what went wrong, if anything did.
extern "C" const char* launch(const Request* request, Outcome* outcome) {
  static thread_local std::string message;
  try {
    Launch(*request, *outcome).run();
    return nullptr;
  } catch (const Fault& fault) {
    return (message = fault.message).c_str();
  }
}
