#include "metrics/detection/dense_masks.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/sort.hpp"
#include "tensor/convert.hpp"

namespace ddpeval {
namespace {

/// What makes a pixel count as inside.
struct Rule {
    bool is_threshold;
    double value; ///< The threshold, or else the only value that a pixel may have beside zero.
};

/// Writes 1 for a pixel that is inside, and else 0. False if the rule does not fit some pixel. Written for the compiler
/// to vectorise.
template <class T>
bool write_flags(const std::byte *line, std::size_t count, Rule rule, std::uint8_t *__restrict flags) {
    using Value = decltype(load<T>(line));
    std::uint8_t misfits = 0;
    if (rule.is_threshold) {
        // In the pixels' own precision, as NumPy and PyTorch compare float32.
        using Real = std::conditional_t<sizeof(Value) <= 2 || std::is_same_v<Value, float>, float, double>;
        const auto threshold = static_cast<Real>(rule.value);
        for (std::size_t at = 0; at < count; ++at) {
            const auto value = static_cast<Real>(load<T>(line + at * sizeof(T)));
            flags[at] = value > threshold ? 1 : 0;
            misfits |= __builtin_isnan(value) ? 1 : 0;
        }
    } else {
        const auto full = static_cast<Value>(rule.value);
        for (std::size_t at = 0; at < count; ++at) {
            const Value value = load<T>(line + at * sizeof(T));
            flags[at] = value != 0 ? 1 : 0;
            misfits |= flags[at] ^ (value == full ? 1 : 0);
        }
    }
    return misfits == 0;
}

/// Calls `visitor` with the place of each flag that is set.
template <class Visitor> void for_each_set(std::span<const std::uint8_t> flags, const Visitor &visitor) {
    for (std::size_t at = 0; at < flags.size();) {
        const void *const found = std::memchr(&flags[at], 1, flags.size() - at);
        at = found != nullptr ? static_cast<const std::uint8_t *>(found) - flags.data() : flags.size();
        for (; at < flags.size() && flags[at] != 0; ++at) {
            visitor(at);
        }
    }
}

void write_changes(const std::uint8_t *a, const std::uint8_t *b, std::size_t count, std::uint8_t *__restrict changes) {
    for (std::size_t at = 0; at < count; ++at) {
        changes[at] = a[at] ^ b[at];
    }
}

/// A mask's rows or its columns, each without gaps. Most lines of a mask are equal to the one before, as they miss the
/// object, and those are only compared.
class MaskLines {
  public:
    explicit MaskLines(const Tensor &lines)
        : lines_(&lines), length_(lines.shape[1]), element_(size_of(lines.dtype)),
          write_flags_(visit(lines.dtype, []<class T>(T) { return &write_flags<T>; })), room_(3 * (length_ + 2)) {}

    // Both return the first line that the rule does not fit.

    std::optional<std::int64_t> read_rows(Rule rule, Mask &mask) {
        std::uint8_t *above = clear(mask);
        std::uint8_t *flags = above + length_;
        std::uint8_t *const changes = flags + length_;
        const std::int64_t height = lines_->shape[0];
        const auto add_bounds = [&](const std::uint8_t *where, std::int64_t row) {
            for_each_set({where, length_}, [&](std::size_t column) {
                mask.bounds.push_back(static_cast<std::uint32_t>(column * height + row));
            });
        };
        for (std::int64_t row = 0; row < height; ++row) {
            if (repeats(row)) {
                continue;
            }
            if (!write_flags_(line(row), length_, rule, flags)) {
                return row;
            }
            write_changes(above, flags, length_, changes);
            add_bounds(changes, row);
            std::swap(above, flags);
        }
        add_bounds(above, height);
        sort_keys(mask.bounds);
        return std::nullopt;
    }

    std::optional<std::int64_t> read_columns(Rule rule, Mask &mask) {
        std::uint8_t *const framed = clear(mask); // With a pixel outside the mask at either end.
        std::uint8_t *const changes = framed + length_ + 2;
        bool was_blank = false;
        for (std::int64_t column = 0; column < lines_->shape[0]; ++column) {
            if (was_blank && repeats(column)) {
                continue;
            }
            if (!write_flags_(line(column), length_, rule, framed + 1)) {
                return column;
            }
            write_changes(framed, framed + 1, length_ + 1, changes);
            was_blank = true;
            for_each_set({changes, length_ + 1}, [&](std::size_t row) {
                mask.bounds.push_back(static_cast<std::uint32_t>(column * length_ + row));
                was_blank = false;
            });
        }
        return std::nullopt;
    }

    /// The place of the first pixel that the rule does not fit, in a line that has one.
    std::int64_t first_misfit(std::int64_t index, Rule rule) {
        std::int64_t at = 0;
        while (at + 1 < lines_->shape[1] && write_flags_(line(index) + at * element_, 1, rule, room_.data())) {
            ++at;
        }
        return at;
    }

  private:
    std::uint8_t *clear(Mask &mask) {
        mask.bounds.clear();
        std::ranges::fill(room_, 0);
        return room_.data();
    }
    [[nodiscard]] const std::byte *line(std::int64_t index) const {
        return lines_->data + index * lines_->strides[0] * static_cast<std::int64_t>(element_);
    }
    [[nodiscard]] bool repeats(std::int64_t index) const {
        return index != 0 && std::memcmp(line(index), line(index - 1), length_ * element_) == 0;
    }

    const Tensor *lines_;
    std::size_t length_;
    std::size_t element_;
    bool (*write_flags_)(const std::byte *, std::size_t, Rule, std::uint8_t *);
    Array<std::uint8_t> room_;
};

} // namespace

std::optional<std::int64_t> read_dense_mask(const Tensor &pixels, std::optional<double> threshold, Mask &mask) {
    const bool by_columns = pixels.strides[1] != 1 && pixels.strides[0] == 1;
    if (!by_columns && pixels.strides[1] != 1) {
        Array<std::byte> packed(pixels.bytes());
        pack(pixels, packed.data());
        return read_dense_mask(Tensor::dense(packed.data(), pixels.dtype, pixels.dims()), threshold, mask);
    }
    const Tensor oriented = by_columns ? pixels.move_axis(1, 0) : pixels;
    MaskLines lines(oriented);
    const auto read = [&](Rule rule) -> std::optional<std::int64_t> {
        const std::optional<std::int64_t> line =
            by_columns ? lines.read_columns(rule, mask) : lines.read_rows(rule, mask);
        if (!line) {
            return std::nullopt;
        }
        const std::int64_t along = lines.first_misfit(*line, rule);
        return by_columns ? along * pixels.shape[1] + *line : *line * pixels.shape[1] + along;
    };
    if (threshold && pixels.dtype != DType::boolean) {
        return read({true, *threshold});
    }
    constexpr double white = 255;
    const std::optional<std::int64_t> misfit = read({false, 1});
    double value = 0;
    if (misfit) {
        to_doubles(
            pixels.slice(*misfit / pixels.shape[1], *misfit / pixels.shape[1] + 1).select(1, *misfit % pixels.shape[1]),
            &value);
    }
    return value == white && !read({false, white}) ? std::nullopt : misfit;
}

} // namespace ddpeval
