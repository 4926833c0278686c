#include "kernels/pair_counts.hpp"

#include <algorithm>
#include <array>

#include "kernels/binary_scan.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/scan_block.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pair_counts.cpp"
#include <hwy/foreach_target.h>

#include "kernels/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ddpeval::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<std::int32_t> d;
constexpr hn::ScalableTag<std::uint8_t> bytes;

/// Each pair's place in the table. Items without a label go to one past the end.
HWY_INLINE Vector<std::int32_t> cells_of(const std::int32_t *labels, const std::int32_t *predicted,
                                         std::int32_t classes) {
    const auto label = hn::LoadU(d, labels);
    return hn::IfThenElse(hn::Lt(label, hn::Zero(d)), hn::Set(d, classes * classes),
                          hn::Add(hn::Mul(label, hn::Set(d, classes)), hn::LoadU(d, predicted)));
}

constexpr std::int64_t most_in_byte = 255;

/// With no more cells than a vector has bytes, comparing all items with each cell beats visiting them one by one.
std::int64_t tally_by_cell(const std::int32_t *labels, const std::int32_t *predicted, std::int64_t count,
                           std::int32_t classes, std::int64_t *table) {
    const hn::Rebind<std::uint8_t, decltype(d)> narrow;
    HWY_ALIGN_MAX std::uint8_t cells[tile_items];
    count -= count % lanes<std::uint8_t>;
    for (std::int64_t at = 0; at < count; at += lanes<std::int32_t>) {
        hn::StoreU(hn::DemoteTo(narrow, cells_of(labels + at, predicted + at, classes)), narrow, cells + at);
    }
    constexpr std::int64_t stretch = most_in_byte * lanes<std::uint8_t>;
    for (std::int64_t first = 0; first < count; first += stretch) {
        const std::int64_t end = std::min(count, first + stretch);
        for (std::int32_t cell = 0; cell < classes * classes; ++cell) {
            const auto wanted = hn::Set(bytes, static_cast<std::uint8_t>(cell));
            auto found = hn::Zero(bytes);
            HWY_UNROLL(4)
            for (std::int64_t at = first; at < end; at += lanes<std::uint8_t>) {
                found = hn::Sub(found, hn::VecFromMask(bytes, hn::Eq(hn::Load(bytes, cells + at), wanted)));
            }
            const auto sums = hn::SumsOf8(found);
            table[cell] += static_cast<std::int64_t>(
                hn::GetLane(hn::SumOfLanes(hn::DFromV<decltype(hn::SumsOf8(found))>(), sums)));
        }
    }
    return count;
}

/// Neighbouring voxels mostly share a cell, and raising one counter many times over would wait on itself.
std::int64_t tally_by_item(const std::int32_t *labels, const std::int32_t *predicted, std::int64_t count,
                           std::int32_t classes, std::int64_t *table) {
    constexpr std::int64_t n = lanes<std::int32_t>;
    HWY_ALIGN_MAX std::int32_t cells[tile_items];
    count -= count % n;
    for (std::int64_t at = 0; at < count; at += n) {
        hn::Store(cells_of(labels + at, predicted + at, classes), d, cells + at);
    }
    for (std::int64_t at = 0; at < count; at += n) {
        if (hn::AllTrue(d, hn::Eq(hn::Load(d, cells + at), hn::Set(d, cells[at])))) {
            table[cells[at]] += n;
            continue;
        }
        for (std::int64_t lane = 0; lane < n; ++lane) {
            ++table[cells[at + lane]];
        }
    }
    return count;
}

// With two classes, the four cells' counts are the bytes of one word, which is emptied before one can overflow.
constexpr hn::RebindToUnsigned<hn::ScalableTag<std::int32_t>> words;

HWY_INLINE Vector<std::uint32_t> cell_bytes(const std::int32_t *labels, const std::int32_t *predicted) {
    const auto label = hn::BitCast(words, hn::LoadU(d, labels));
    const auto guess = hn::BitCast(words, hn::LoadU(d, predicted));
    const auto place = hn::And(hn::Or(hn::ShiftLeft<4>(label), hn::ShiftLeft<3>(guess)), hn::Set(words, 24));
    return hn::Xor(hn::ShiftRight<31>(label), hn::Set(words, 1)) << place;
}

HWY_INLINE void empty_word(std::uint32_t word, std::int64_t *cells) {
    for (unsigned cell = 0; cell < 4; ++cell) {
        cells[cell] += word >> (8 * cell) & 0xffU;
    }
}

std::int64_t tally_two(const std::int32_t *labels, const std::int32_t *predicted, std::int64_t count,
                       std::int32_t /*classes*/, std::int64_t *table) {
    constexpr std::int64_t n = lanes<std::int32_t>;
    count -= count % n;
    for (std::int64_t first = 0; first < count; first += most_in_byte * n) {
        auto sums = hn::Zero(words);
        for (std::int64_t at = first; at < std::min(count, first + most_in_byte * n); at += n) {
            sums = hn::Add(sums, cell_bytes(labels + at, predicted + at));
        }
        const auto low_bytes = hn::Set(words, 0x00ff00ff);
        const std::uint32_t even = hn::GetLane(hn::SumOfLanes(words, hn::And(sums, low_bytes)));
        const std::uint32_t odd = hn::GetLane(hn::SumOfLanes(words, hn::And(hn::ShiftRight<8>(sums), low_bytes)));
        table[0] += even & 0xffffU;
        table[1] += odd & 0xffffU;
        table[2] += even >> 16U;
        table[3] += odd >> 16U;
    }
    return count;
}

} // namespace

/// For two classes in short runs. Rows are taken a few at a time, with a word for each of their items.
void tally_columns(const std::int32_t *labels, const std::int32_t *predicted, std::int64_t count, std::int64_t columns,
                   std::int64_t run, std::int64_t *table) {
    constexpr std::int64_t n = lanes<std::int32_t>;
    constexpr std::int64_t least_width = 256;
    const std::int64_t period = columns * run;
    const std::int64_t width = (least_width + period - 1) / period * period;
    Array<std::uint32_t> room(width + n); // A row's last vector reads on into the next row, and counts that in vain.
    std::uint32_t *const sums = room.data();
    for (std::int64_t first = 0; first < count; first += most_in_byte * width) {
        std::fill_n(sums, width + n, 0);
        for (std::int64_t row = first; row < std::min(count, first + most_in_byte * width); row += width) {
            const std::int64_t length = std::min(width, count - row);
            std::int64_t at = 0;
            for (const std::int64_t end = std::min(length, count - row - n + 1); at < end; at += n) {
                const auto more = cell_bytes(labels + row + at, predicted + row + at);
                hn::StoreU(hn::Add(hn::LoadU(words, sums + at), more), words, sums + at);
            }
            for (; at < length; ++at) {
                const std::int32_t label = labels[row + at];
                sums[at] += label != no_label ? 1U << (16 * label + 8 * predicted[row + at]) : 0;
            }
        }
        for (std::int64_t at = 0, column = 0; at < width; column = column + 1 == columns ? 0 : column + 1) {
            for (const std::int64_t end = at + run; at < end; ++at) {
                empty_word(sums[at], table + 4 * column);
            }
        }
    }
}

/// For at most tile_items items.
void tally(const std::int32_t *labels, const std::int32_t *predicted, std::int64_t count, std::int32_t classes,
           std::int64_t *table) {
    const auto whole_vectors = classes == 2                               ? tally_two
                               : classes * classes <= lanes<std::uint8_t> ? tally_by_cell
                                                                          : tally_by_item;
    for (std::int64_t at = whole_vectors(labels, predicted, count, classes, table); at < count; ++at) {
        if (labels[at] != no_label) {
            ++table[labels[at] * classes + predicted[at]];
        }
    }
}

} // namespace ddpeval::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ddpeval {

HWY_EXPORT(tally);
HWY_EXPORT(tally_columns);

namespace {

class PairTable {
  public:
    explicit PairTable(std::int64_t classes)
        : classes_(static_cast<std::int32_t>(classes)), cells_(classes * classes + 1, 0) {}

    void add(const std::int32_t *labels, const std::int32_t *predicted, std::int64_t count) {
        DDPEVAL_DISPATCH(tally)(labels, predicted, count, classes_, cells_.data());
    }

    void append_to(Array<PairCount> &pairs) const {
        for (std::int32_t target = 0; target < classes_; ++target) {
            for (std::int32_t predicted = 0; predicted < classes_; ++predicted) {
                if (const std::int64_t count = cells_[target * classes_ + predicted]; count != 0) {
                    pairs.push_back({target, predicted, count});
                }
            }
        }
    }

  private:
    std::int32_t classes_;
    Array<std::int64_t> cells_;
};

/// A tensor's elements in row-major order, a stretch at a time. It is copied only if it has gaps.
class Elements {
  public:
    explicit Elements(const Tensor &tensor) : stretch_(tensor), first_(tensor.data), size_(size_of(tensor.dtype)) {
        if (!tensor.is_dense()) {
            copy_.resize(tensor.bytes());
            pack(tensor, copy_.data());
            first_ = copy_.data();
        }
        stretch_.ndim = 1;
        stretch_.strides[0] = 1;
    }

    const Tensor &stretch(std::int64_t first, std::int64_t count) {
        stretch_.data = first_ + first * size_;
        stretch_.shape[0] = count;
        return stretch_;
    }

  private:
    Array<std::byte> copy_;
    Tensor stretch_;
    std::byte *first_;
    std::size_t size_;
};

} // namespace

bool count_pairs(const PairedItems &items, Array<PairCount> &pairs) {
    const std::int64_t classes = items.rule.classes;
    PairTable table(classes);
    Elements targets(items.target);
    std::array<std::int32_t, tile_items> labels;
    std::array<std::int32_t, tile_items> predicted{};
    bool legal = true;

    // `predict` fills `predicted` for some of the run's items, whose labels have been read, and says if it could.
    const auto count_run = [&](std::int64_t first, std::int64_t length, const auto &predict) {
        for (std::int64_t at = 0; legal && at < length; at += tile_items) {
            const std::int64_t count = std::min(tile_items, length - at);
            const std::uint8_t *mask = items.mask != nullptr ? items.mask + first + at : nullptr;
            legal =
                !read_labels(targets.stretch(first + at, count), mask, items.rule, labels.data()) && predict(at, count);
            if (legal) {
                table.add(labels.data(), predicted.data(), count);
            }
        }
    };

    const Tensor &prediction = items.prediction;
    if (prediction.ndim > items.target.ndim) {
        Array<std::byte> scratch;
        for_each_run(prediction.select(prediction.ndim - 1, 0), [&](const Run &run) {
            const ScoreBlock block = ScoreBlock::of(prediction, items.kind, run);
            count_run(run.first, run.count, [&](std::int64_t at, std::int64_t count) {
                return !scan_block(block.part(at, count), labels.data(), {.predicted = predicted.data()}, scratch);
            });
        });
    } else {
        Elements given(prediction);
        count_run(0, prediction.count(), [&](std::int64_t at, std::int64_t count) {
            const Tensor &some = given.stretch(at, count);
            return is_float(some.dtype) ? !scan_binary({some.data, some.dtype, count, items.kind, items.threshold},
                                                       labels.data(), {.predicted = predicted.data()})
                                        : !read_predictions(some, labels.data(), classes, predicted.data());
        });
    }

    if (legal) {
        table.append_to(pairs);
    }
    return legal;
}

Array<std::int64_t> count_cells(std::span<const std::int32_t> labels, const std::int32_t *predicted,
                                std::int64_t classes, std::int64_t columns, std::int64_t run) {
    constexpr std::int64_t long_run = 128;
    const std::int64_t count = std::ssize(labels);
    const std::int64_t cells = classes * classes;
    Array<std::int64_t> table(columns * cells + 1, 0);
    if (columns > 1 && run < long_run) {
        DDPEVAL_DISPATCH(tally_columns)(labels.data(), predicted, count, columns, run, table.data());
    } else {
        run = columns > 1 ? run : count;
        for (std::int64_t at = 0, length = 0; at < count; at += length) {
            length = std::min(tile_items, run - at % run);
            DDPEVAL_DISPATCH(tally)(&labels[at], predicted + at, length, static_cast<std::int32_t>(classes),
                                    &table[at / run % columns * cells]);
        }
    }
    table.resize(columns * cells);
    return table;
}

} // namespace ddpeval
#endif
