// Moves blocks between layouts and element types. This is all that the core knows of either.
#pragma once

#include "kernels/convert.h"
#include "kernels/view.h"
#include "simd/vector.h"

namespace convolt {
namespace {

// Calls body(start, count, step, length) for every `count` runs of adjacent elements, `step` apart.
template <class T, class Body>
CONVOLT_INLINE void for_each_plane(const View& view, const Axes& shape, const Body& body) {
  struct Loop {
    Index count, step;
  };
  const Axes& strides = view.strides;
  const Loop channels{shape.channel, strides.channel}, rows{shape.row, strides.row},
      columns{shape.column, strides.column};
  const bool planar = strides.column == 1 && (strides.channel != 1 || shape.channel == 1);
  Index length = planar ? shape.column : shape.channel;
  Loop inner = planar ? rows : columns, outer = planar ? channels : rows;
  if (inner.step == length) {
    length *= inner.count;
    inner.count = 1;
    if (outer.step == length) {
      length *= outer.count;
      outer.count = 1;
    }
  }
  for (Index image = 0; image < shape.image; ++image) {
    for (Index i = 0; i < outer.count; ++i) {
      T* start = static_cast<T*>(view.data) + image * strides.image + i * outer.step;
      body(start, inner.count, inner.step, length);
    }
  }
}

template <class T>
void clear(const View& view, const Axes& shape) {
  for_each_plane<T>(view, shape, [](T* run, Index count, Index step, Index length) CONVOLT_LAMBDA {
    Vector<T> zero{};
    asm("" : "+m"(zero));  // or the loop becomes a call to memset, which is slow for short runs
    for (; count; --count, run += step) {
      for (Index i = 0; i < length - kLanes<T>; i += kLanes<T>) store(run + i, zero);
      if (length < kLanes<T>) {
        store_first(run, zero, length);
      } else {
        store(run + length - kLanes<T>, zero);
      }
    }
  });
}

// Covers a length of at least `unit` with whole units, of which the last two may overlap.
template <class Body>
CONVOLT_INLINE void cover(Index length, Index unit, const Body& body) {
  for (Index start = 0; start < length - unit; start += unit) body(start);
  body(length - unit);
}

template <class From, class To>
CONVOLT_INLINE void copy_run(const From* from, To* to, Index length) {
  if (length < kLanes<To>) return store_first(to, load_first(from, length), length);
  cover(length, kLanes<To>, [&](Index i) CONVOLT_LAMBDA { store(to + i, load(from + i)); });
}

// to[j * to_step + i] = from[i * from_step + j], for up to a vector each of lines i and positions
// j. Of each line, `readable` elements may be loaded.
template <class From, class To>
CONVOLT_INLINE void transpose_square(const From* from, Index from_step, To* to, Index to_step,
                                     Index lines, Index length, Index readable) {
  Vector<To> square[kLanes<To>];
  unrolled<kLanes<To>>([&](auto i) CONVOLT_LAMBDA {
    square[i] = i < lines ? load(from + i * from_step, readable) : Vector<To>{};
  });
  transpose(square);
  unrolled<kLanes<To>>([&](auto j) CONVOLT_LAMBDA {
    if (j < length) store(to + j * to_step, square[j], lines);
  });
}

// Transposes a matrix of any size, square by square. No load reaches `end`.
template <class From, class To>
void transpose_matrix(const From* from, Index from_step, To* to, Index to_step, Index lines,
                      Index length, const From* end) {
  constexpr Index kSide = kLanes<To>;
  const auto sweep = [&](Index some_lines, Index some_length) CONVOLT_LAMBDA {
    for (Index next_i = 0; next_i < lines; next_i += kSide) {
      for (Index next_j = 0; next_j < length; next_j += kSide) {
        const Index i = smaller(next_i, lines - some_lines);
        const Index j = smaller(next_j, length - some_length);
        const From* source = from + i * from_step + j;
        const auto square = [&](Index count, Index readable) CONVOLT_LAMBDA {
          transpose_square(source, from_step, to + j * to_step + i, to_step, count, some_length,
                           readable);
        };
        // Whole vectors load much faster than parts, so short lines are read beyond their length.
        const bool whole = some_length == kSide || end - source >= kSide * from_step + kSide;
        if (some_lines == kSide && whole) {
          square(kSide, kSide);
        } else {
          square(some_lines, some_length);
        }
      }
    }
  };
  if (lines >= kSide && length >= kSide) return sweep(kSide, kSide);
  sweep(smaller(lines, kSide), smaller(length, kSide));
}

// The even or the odd lanes of a and then of b: first within 128 bits, where shuffles are cheapest,
// and then by halves of those.
template <int First, class V>
CONVOLT_INLINE V alternate(V a, V b) {
  static constexpr int kCount = kLanes<Element<V>>, kHalf = 8 / sizeof(Element<V>);
  const Doubles halves = Doubles(shuffle(a, b, [](int lane) {
    return lane / (2 * kHalf) * 2 * kHalf + lane % kHalf * 2 + First + lane / kHalf % 2 * kCount;
  }));
  return V(shuffle(halves, halves,
                   [](int lane) { return 2 * lane % kLanes<double> + 2 * lane / kLanes<double>; }));
}

// Lane i of the result is from[i * Step + First]. It reads Step whole vectors.
template <int Step, int First = 0, class T>
CONVOLT_INLINE Vector<T> load_every(const T* from) {
  static constexpr int kCount = kLanes<T>;
  if constexpr (Step == 3) {
    // The wanted elements all lie in different lanes, so two blends and one permutation do.
    auto mixed = load(from);
    unrolled<2>([&](auto previous) CONVOLT_LAMBDA {
      static constexpr int kStart = (previous + 1) * kCount;
      mixed = shuffle(mixed, load(from + kStart),
                      [](int lane) { return (kStart + lane) % 3 == First ? lane + kCount : lane; });
    });
    return shuffle(mixed, mixed, [](int lane) { return (3 * lane + First) % kCount; });
  } else if constexpr (Step == 2) {
    return alternate<First>(load(from), load(from + kCount));
  } else {
    return alternate<First / 2>(load_every<2, First % 2>(from),
                                load_every<2, First % 2>(from + 2 * kCount));
  }
}

// Three planes from and to pixels of three channels, where a square would be mostly empty.
template <class From, class To>
void split_triples(const From* from, To* to, Index to_step, Index pixels) {
  cover(pixels, kLanes<To>, [&](Index i) CONVOLT_LAMBDA {
    const Vector<To> planes[] = {load_every<3, 0>(from + 3 * i), load_every<3, 1>(from + 3 * i),
                                 load_every<3, 2>(from + 3 * i)};
    unrolled<3>([&](auto plane) CONVOLT_LAMBDA { store(to + plane * to_step + i, planes[plane]); });
  });
}

template <class From, class To>
void join_triples(const From* from, Index from_step, To* to, Index pixels) {
  static constexpr int kCount = kLanes<To>;
  cover(pixels, kCount, [&](Index i) CONVOLT_LAMBDA {
    Vector<To> planes[3];
    unrolled<3>([&](auto plane) CONVOLT_LAMBDA {
      static constexpr int kPlane = plane;
      const auto values = load(from + kPlane * from_step + i);
      planes[kPlane] = shuffle(values, values, [](int lane) {
        while (lane % 3 != kPlane) lane += kCount;
        return lane / 3;
      });
    });
    unrolled<3>([&](auto part) CONVOLT_LAMBDA {
      static constexpr int kStart = part * kCount;
      const auto two = shuffle(planes[0], planes[1],
                               [](int lane) { return (kStart + lane) % 3 ? lane + kCount : lane; });
      store(to + 3 * i + kStart, shuffle(two, planes[2], [](int lane) {
              return (kStart + lane) % 3 == 2 ? lane + kCount : lane;
            }));
    });
  });
}

// For more elements than a vector has. The last vector's loads end on the last element.
template <int Step, class From, class To>
CONVOLT_INLINE void copy_every(const From* from, To* to, Index length) {
  const Index last = length - kLanes<To>;
  for (Index i = 0; i < last; i += kLanes<To>) store(to + i, load_every<Step>(from + i * Step));
  store(to + last, load_every<Step, Step - 1>(from + (last - 1) * Step + 1));
}

template <class From, class To>
CONVOLT_INLINE void copy_strided(const From* from, Index from_step, To* to, Index to_step,
                                 Index length) {
  constexpr Index kCount = kLanes<To>;
  if constexpr (std::is_same_v<From, To>) {
    for (Index i = 0; i < length; ++i) to[i * to_step] = from[i * from_step];
  } else {
    for (Index done = 0; done < length; done += kCount) {
      const Index count = smaller(kCount, length - done);
      From gathered[kCount] = {};
      To converted[kCount];
      for (Index i = 0; i < count; ++i) gathered[i] = from[(done + i) * from_step];
      store(converted, load(gathered));
      for (Index i = 0; i < count; ++i) to[(done + i) * to_step] = converted[i];
    }
  }
}

template <class From, class To>
void copy_image(const From* from, const Axes source, To* to, const Axes target, Axes shape) {
  constexpr Index kCount = kLanes<To>;
  if (source.row == shape.column * source.column && target.row == shape.column * target.column) {
    shape.column *= shape.row;
    shape.row = 1;
  }
  const Index channels = shape.channel, columns = shape.column;
  const From* end = from + (channels - 1) * source.channel + (shape.row - 1) * source.row +
                    (columns - 1) * source.column + 1;
  // Calls body(from, to) at the start of each row, for every `step`-th channel.
  const auto each_row = [&](Index step, const auto& body) CONVOLT_LAMBDA {
    for (Index next = 0; next < channels; next += step) {
      const Index channel = smaller(next, channels - step);
      for (Index row = 0; row < shape.row; ++row) {
        body(from + channel * source.channel + row * source.row,
             to + channel * target.channel + row * target.row);
      }
    }
  };
  const bool from_pixels = channels > 1 && source.channel == 1;
  const bool to_pixels = channels > 1 && target.channel == 1;
  const bool triples = channels == 3 && columns >= kCount;

  if (from_pixels && to_pixels) {
    each_row(channels, [&](const From* a, To* b) CONVOLT_LAMBDA {
      if (source.column == channels && target.column == channels) {
        return copy_run(a, b, columns * channels);
      }
      for (Index i = 0; i < columns; ++i) {
        copy_run(a + i * source.column, b + i * target.column, channels);
      }
    });
  } else if (source.column == 1 && target.column == 1) {
    each_row(1, [&](const From* a, To* b) CONVOLT_LAMBDA { copy_run(a, b, columns); });
  } else if (source.column == 1 && to_pixels) {
    // A few planes at a time fill a cache line of each pixel, and prefetchers can follow them.
    const Index planes = smaller(channels, 16);
    each_row(planes, [&](const From* a, To* b) CONVOLT_LAMBDA {
      if (triples && target.column == 3) return join_triples(a, source.channel, b, columns);
      transpose_matrix(a, source.channel, b, target.column, planes, columns, end);
    });
  } else if (from_pixels && target.column == 1 && triples && source.column == 3) {
    each_row(3, [&](const From* a, To* b)
                    CONVOLT_LAMBDA { split_triples(a, b, target.channel, columns); });
  } else if (from_pixels && target.column == 1 && source.column > 4) {
    const Index planes = smaller(channels, kCount);
    each_row(planes, [&](const From* a, To* b) CONVOLT_LAMBDA {
      transpose_matrix(a, source.column, b, target.channel, columns, planes, end);
    });
  } else if (target.column == 1 && source.column >= 2 && source.column <= 4 && columns > kCount) {
    unrolled<3>([&](auto choice) CONVOLT_LAMBDA {
      static constexpr int kStep = choice + 2;
      if (source.column != kStep) return;
      each_row(1, [&](const From* a, To* b) CONVOLT_LAMBDA { copy_every<kStep>(a, b, columns); });
    });
  } else {
    each_row(1, [&](const From* a, To* b)
                    CONVOLT_LAMBDA { copy_strided(a, source.column, b, target.column, columns); });
  }
}

template <class From, class To>
void copy_images(const View& from, const View& to, const Axes& shape) {
  for (Index image = 0; image < shape.image; ++image) {
    copy_image(static_cast<const From*>(from.data) + image * from.strides.image, from.strides,
               static_cast<To*>(to.data) + image * to.strides.image, to.strides, shape);
  }
}

// Between floats and integers. It goes along the channels if those are adjacent on both sides.
template <class T>
void convert_images(const View& from, const View& to, Axes shape) {
  Axes source = from.strides, target = to.strides;
  if (shape.channel > 1 && source.channel == 1 && target.channel == 1) {
    const bool has_dense_rows = source.column == shape.channel && target.column == shape.channel;
    if (has_dense_rows) {
      shape = {shape.image, 1, shape.row, shape.column * shape.channel};
      source.column = target.column = 1;
    } else {
      const auto exchanged = [](const Axes& axes) CONVOLT_LAMBDA {
        return Axes{axes.image, axes.column, axes.row, axes.channel};
      };
      source = exchanged(source);
      target = exchanged(target);
      shape = exchanged(shape);
    }
  }
  for (Index image = 0; image < shape.image; ++image) {
    for (Index row = 0; row < shape.row; ++row) {
      for (Index channel = 0; channel < shape.channel; ++channel) {
        const auto run = [&](const View& view, const Axes& strides) CONVOLT_LAMBDA {
          const Index start = image * strides.image + channel * strides.channel + row * strides.row;
          const Index bytes = start * kDTypeTraits[int(view.dtype)].bytes;
          return Run{static_cast<std::byte*>(view.data) + bytes, view.dtype, strides.column};
        };
        convert<T>(run(from, source), run(to, target), shape.column, 0);
      }
    }
  }
}

template <class T>
void copy(const View& from, const View& to, const Axes& shape) {
  if (from.dtype == to.dtype) return copy_images<T, T>(from, to, shape);
  if constexpr (std::is_same_v<T, float>) {
    if (from.dtype == DType::float16) return copy_images<Half, T>(from, to, shape);
    if (to.dtype == DType::float16) return copy_images<T, Half>(from, to, shape);
  }
  convert_images<T>(from, to, shape);
}

}  // namespace
}  // namespace convolt
