// Winograd's F(2,3) and F(4,3) in integers. The weights' transform is scaled to whole numbers, so
// each result comes out 4 or 576 times too large, modulo 2^32. Dividing that out is exact as long
// as the true sum has 30 or 26 bits, whatever has wrapped around on the way.
#pragma once

#include "kernels/integers.h"
#include "simd/integers.h"

namespace convolt {
namespace {

// Unsigned, since the channels that only fill a vector may hold anything.
using Halves = std::uint16_t __attribute__((vector_size(kVectorBytes)));

CONVOLT_INLINE void transform_line(Halves (&d)[4]) {
  const Halves d1 = d[1], d2 = d[2];
  d[0] -= d2, d[1] = d1 + d2, d[2] = d2 - d1, d[3] = d1 - d[3];
}
CONVOLT_INLINE void transform_line(Halves (&d)[6]) {
  const Halves even = d[4] - d[2], odd = d[3] - d[1];
  const Halves even_by_four = d[4] - (d[2] << 2), odd_by_four = d[3] - (d[1] << 2);
  d[0] = ((d[0] - d[2]) << 2) + even, d[5] = d[5] - d[3] - (odd << 2);
  d[1] = even_by_four + odd_by_four, d[2] = even_by_four - odd_by_four;
  d[3] = even + (odd << 1), d[4] = even - (odd << 1);
}

// The outputs take the first places.
CONVOLT_INLINE void transform_line(Pairs (&m)[4]) { m[0] += m[1] + m[2], m[1] -= m[2] + m[3]; }
CONVOLT_INLINE void transform_line(Pairs (&m)[6]) {
  const Pairs near_sum = m[1] + m[2], near_difference = m[1] - m[2];
  const Pairs far_sum = m[3] + m[4], far_difference = m[3] - m[4];
  m[0] += near_sum + far_sum;
  m[1] = near_difference + (far_difference << 1);
  m[2] = near_sum + (far_sum << 2);
  m[3] = near_difference + (far_difference << 3) + (m[5] << 2);
}

// Along the rows and then down the columns, of which `Kept` are wanted.
template <class V, int Points, int Kept, class Read, class Write>
CONVOLT_INLINE void transform_tile(const Read& read, const Write& write) {
  V across[Points][Kept], line[Points];
  for (int row = 0; row < Points; ++row) {
    unrolled<Points>([&](int column) CONVOLT_LAMBDA { line[column] = read(row, column); });
    transform_line(line);
    unrolled<Kept>([&](int column) CONVOLT_LAMBDA { across[row][column] = line[column]; });
  }
  for (int column = 0; column < Kept; ++column) {
    unrolled<Points>([&](int row) CONVOLT_LAMBDA { line[row] = across[row][column]; });
    transform_line(line);
    unrolled<Kept>([&](int row) CONVOLT_LAMBDA { write(row, column, line[row]); });
  }
}

// Calls body(space, transformed) for each vector of each tile.
template <int Points, class Body>
CONVOLT_INLINE void for_each_tile(const IntegerWinogradJob& job, const Body& body) {
  for (Index tile = 0; tile < job.tiles; ++tile) {
    auto* space = static_cast<std::uint32_t*>(job.space) + tile * (Points - 2) * job.column_step;
    auto* transformed = static_cast<std::uint32_t*>(job.transformed) + tile * job.tile_step;
    for (Index word = 0; word < job.words; word += kLanes<float>) {
      body(space + word, transformed + word);
    }
  }
}

template <int Points>
void transform_integer_input(const IntegerWinogradJob& given) {
  const IntegerWinogradJob job = given;
  for_each_tile<Points>(job, [&](std::uint32_t* space, std::uint32_t* points) CONVOLT_LAMBDA {
    transform_tile<Halves, Points, Points>(
        [&](int row, int column) CONVOLT_LAMBDA {
          return Halves(load(space + row * job.row_step + column * job.column_step));
        },
        [&](int row, int column, Halves values) CONVOLT_LAMBDA {
          store(points + (row * Points + column) * job.point_step, Pairs(values));
        });
  });
}

template <int Points>
void transform_integer_output(const IntegerWinogradJob& given) {
  constexpr std::uint32_t kNinth = 0x38E38E39;  // nine times this is 1, modulo 2^32
  const IntegerWinogradJob job = given;
  for_each_tile<Points>(job, [&](std::uint32_t* space, std::uint32_t* points) CONVOLT_LAMBDA {
    transform_tile<Pairs, Points, Points - 2>(
        [&](int row, int column)
            CONVOLT_LAMBDA { return load(points + (row * Points + column) * job.point_step); },
        [&](int row, int column, Pairs values) CONVOLT_LAMBDA {
          const Ints sums = Points == 4 ? Ints(values) >> 2 : Ints(values * kNinth) >> 6;
          store(space + row * job.row_step + column * job.column_step, Pairs(sums));
        });
  });
}

}  // namespace
}  // namespace convolt
